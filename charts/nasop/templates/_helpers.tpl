{{/* The stem of every name. It leaves room for a suffix. */}}
{{- define "nasop.name" -}}
{{- $name := contains "nasop" .Release.Name | ternary .Release.Name (printf "%s-nasop" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where releases of the same name may meet. */}}
{{- define "nasop.globalName" -}}
{{- printf "%s:%s" (include "nasop.name" .) .Release.Namespace -}}
{{- end -}}

{{/* Pods that a Deployment owns. The caller adds the component. */}}
{{- define "nasop.selector" -}}
app.kubernetes.io/name: nasop
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nasop.labels" -}}
{{ include "nasop.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes (list $ moreLabels). */}}
{{- define "nasop.labelsWith" -}}
{{- mergeOverwrite (include "nasop.labels" (first .) | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}

{{/* The `operator` label of nasop_operator_info. */}}
{{- define "nasop.operatorName" -}}
{{- printf "%s/%s" .Release.Namespace (include "nasop.name" .) -}}
{{- end -}}

{{/* The watched namespaces as a JSON list, which is empty for all. */}}
{{- define "nasop.namespaces" -}}
{{- if .Values.watch.all -}}
[]
{{- else -}}
{{- .Values.watch.namespaces | default (list .Release.Namespace) | toJson -}}
{{- end -}}
{{- end -}}

{{- define "nasop.storeSecret" -}}
{{- .Values.bundledStore.existingSecret | default (printf "%s-store" (include "nasop.name" .)) -}}
{{- end -}}

{{/* Empty when trials use their namespace's default. */}}
{{- define "nasop.trialServiceAccount" -}}
{{- $account := .Values.trial.serviceAccount -}}
{{- $account.name | default ($account.create | ternary (printf "%s-trial" (include "nasop.name" .)) "") -}}
{{- end -}}

{{- define "nasop.imagePullSecrets" -}}
{{- $references := list -}}
{{- range .Values.imagePullSecrets -}}
{{- $references = append $references (dict "name" .) -}}
{{- end -}}
{{- toJson $references -}}
{{- end -}}

{{/* What the chart's two pods share. Takes (list $ .Values.operator), or the store's values. */}}
{{- define "nasop.podSettings" -}}
{{- $root := first . -}}
{{- $values := last . -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $security := mergeOverwrite $restricted $values.podSecurityContext -}}
{{- if $root.Values.platformUserIds -}}
{{- $security = omit $security "runAsUser" "runAsGroup" "fsGroup" -}}
{{- end -}}
{{- $settings := dict "securityContext" $security "enableServiceLinks" false -}}
{{- with include "nasop.imagePullSecrets" $root | fromJsonArray -}}
{{- $_ := set $settings "imagePullSecrets" . -}}
{{- end -}}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" -}}
{{- with get $values $key -}}
{{- $_ := set $settings $key . -}}
{{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{- define "nasop.containerSecurityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}
