apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: orders.shop.example.com
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
spec:
  group: shop.example.com
  scope: Namespaced
  names: {kind: Order, plural: orders}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
{{- range $name, $annotations := dict
  "installed" "helm.sh/hook: pre-install"
  "upgraded" "helm.sh/hook: POST-UPGRADE"
  "removed" "helm.sh/hook: 'pre-install, pre-upgrade', helm.sh/hook-delete-policy: 'before-hook-creation, hook-succeeded'"
  "unknown" "helm.sh/hook: 'crd-install,pre-install'"
  "test" "helm.sh/hook: test" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook-{{ $name }}, annotations: { {{ $annotations }} }}, data: {revision: "{{ $.Release.Revision }}"}}
{{- end }}
{{- range list "5" "-5" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: heaviest, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "{{ . }}"}}}
{{- end }}
