{{- range .Values.extra }}
---
  {{ toYaml . }}
{{- end }}
---
{{- if true -}}
apiVersion: v1
kind: Secret
metadata: {name: login}
immutable: true
data:
  password: {{ (lookup "v1" "Secret" .Release.Namespace "login").data | default dict | dig "password" (b64enc .Values.password) }}
{{- end }}
---
apiVersion: v1
kind: List
items:
- {apiVersion: shop.example.com/v1, kind: Cart, metadata: {name: {{ ternary "old" "new" .Values.old }} }, spec: {open: yes, mode: 0644}}
{{- if .Values.old }}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop-old}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  release: "{{ .Release.Namespace }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Release.Revision }}"
  apis: "{{ range list "shop.example.com/v1/Cart" "metrics.k8s.io/v1beta1" "apps/v1/Scale" "policy/v1beta1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  secrets: "{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}{{ if eq .type "Opaque" }}{{ .metadata.name }}{{ end }}{{ end }}"
  twice: first
  twice: last
  block: |
    text
{{- /* The file ends with no newline. */ -}}
