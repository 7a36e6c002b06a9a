{{- /* The chart makes these empty, so that the operator needs rights to them alone, by name. */}}
{{- $name := include "nasop.name" . }}
{{- $rules := list }}
{{- if include "nasop.hasStandby" . }}
{{- $rules = append $rules (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list $name) "verbs" (list "get" "update")) }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nasop.labels" . | nindent 4 }}
{{- end }}
{{- if include "nasop.capsHours" . }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list (printf "%s-usage" $name)) "verbs" (list "get" "patch")) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-usage
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "nasop.labels" . | nindent 4 }}
{{- end }}
{{- with $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-own
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "nasop.labels" $ | nindent 4 }}
rules: {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-own
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "nasop.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-own}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
