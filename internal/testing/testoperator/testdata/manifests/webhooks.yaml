apiVersion: v1
kind: Service
metadata: {name: widget-webhooks, namespace: widget-system}
spec:
  selector: {app: widget-operator}
  ports:
  - {port: 443, targetPort: webhooks}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: widget-defaults
  annotations:
    cert-manager.io/inject-ca-from: widget-system/widget-webhooks
webhooks:
- name: default.widgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: widget-system, name: widget-webhooks, path: /mutate}
  rules:
  - {apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widget-checks
webhooks:
- name: check.widgets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: widget-system, name: widget-webhooks, path: /validate}
  rules:
  - {apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}
