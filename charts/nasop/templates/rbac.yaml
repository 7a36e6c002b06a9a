{{- $kind := .Values.watch.all | ternary "ClusterRole" "Role" }}
{{- range $namespace := include "nasop.namespaces" . | fromJsonArray | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "nasop.globalName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "nasop.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [nasop.dev], resources: [nasexperiments], verbs: [list, watch]}
  - {apiGroups: [nasop.dev], resources: [nasexperiments/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "nasop.globalName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "nasop.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "nasop.globalName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nasop.name" $ }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
