# Holds what is easy to install otherwise than Helm does. helm_test.go has both install and upgrade it.
apiVersion: v2
name: shop
version: 1.0.0
dependencies:
- {name: common, version: 1.0.0}
- {name: web, version: 1.0.0, alias: front}
- {name: web, version: 1.0.0, alias: back, condition: back.enabled}
