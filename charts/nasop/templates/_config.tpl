{{/* The operator's config.json. */}}
{{- define "nasop.config" -}}
{{- include "nasop.checkValues" . -}}
{{- $config := dict
  "name" (include "nasop.operatorName" .)
  "namespaces" (include "nasop.namespaces" . | fromJsonArray)
  "port" 8080
  "url" (printf "http://%s.%s.svc:8080" (include "nasop.name" .) .Release.Namespace)
  "storage" (include "nasop.config.storage" . | fromJson)
  "trial" (include "nasop.config.trial" . | fromJson) -}}
{{- with (.Values.webhooks).allowedHosts -}}
{{- $_ := set $config "webhookHosts" . -}}
{{- end -}}
{{- $own := printf "%s/%s" .Release.Namespace (include "nasop.name" .) -}}
{{- with include "nasop.config.sharing" . | fromJson -}}
{{- $_ := set $config "sharing" . -}}
{{- end -}}
{{- if include "nasop.capsHours" . -}}
{{- $_ := set $config "usageMap" (printf "%s-usage" $own) -}}
{{- end -}}
{{- if include "nasop.hasStandby" . -}}
{{- $_ := set $config "lease" $own -}}
{{- end -}}
{{- toPrettyJson $config -}}
{{- end -}}

{{/* Only what is set, so that the default configuration suits an older image too. */}}
{{- define "nasop.config.sharing" -}}
{{- $given := dict -}}
{{- range $key, $value := .Values.sharing -}}
{{- if or $value (kindIs "float64" $value) (kindIs "int64" $value) -}}
{{- $_ := set $given $key $value -}}
{{- end -}}
{{- end -}}
{{- toJson $given -}}
{{- end -}}

{{- define "nasop.capsHours" -}}
{{- if contains "gpuHoursPerMonth" (include "nasop.config.sharing" .) }}true{{ end -}}
{{- end -}}

{{- define "nasop.hasStandby" -}}
{{- if gt (int .Values.operator.replicas) 1 }}true{{ end -}}
{{- end -}}

{{- define "nasop.config.storage" -}}
{{- $values := .Values.storage -}}
{{- $storage := dict
  "url" $values.url
  "endpoint" ($values.endpoint | default nil)
  "region" ($values.region | default nil)
  "secretName" ($values.secretName | default nil)
  "allowedEndpoints" $values.allowedEndpoints
  "createBucket" $values.createBucket
  "namespace" nil
  "perNamespace" $values.perNamespace -}}
{{- if not $values.url -}}
{{- $_ := set $storage "url" "s3://nasop" -}}
{{- $_ := set $storage "endpoint" (printf "http://%s-store.%s.svc:8333" (include "nasop.name" .) .Release.Namespace) -}}
{{- $_ := set $storage "region" "us-east-1" -}}
{{- $_ := set $storage "secretName" (include "nasop.storeSecret" .) -}}
{{- $_ := set $storage "createBucket" true -}}
{{- $_ := set $storage "namespace" .Release.Namespace -}}
{{- end -}}
{{- toJson $storage -}}
{{- end -}}

{{- define "nasop.config.trial" -}}
{{- $values := .Values.trial -}}
{{- $template := deepCopy $values.podTemplate -}}
{{- with include "nasop.trialServiceAccount" . -}}
{{- $template = merge $template (dict "spec" (dict "serviceAccountName" .)) -}}
{{- end -}}
{{- with include "nasop.imagePullSecrets" . | fromJsonArray -}}
{{- $secrets := concat . (dig "spec" "imagePullSecrets" list $template) | uniq -}}
{{- $template = mergeOverwrite $template (dict "spec" (dict "imagePullSecrets" $secrets)) -}}
{{- end -}}
{{- $trial := dict
  "image" ($values.image | default (printf "nasop-trial:%s" .Chart.AppVersion))
  "imagePullPolicy" ($values.imagePullPolicy | default nil)
  "helperImage" (.Values.image | default (printf "nasop:%s" .Chart.AppVersion))
  "helperPullPolicy" .Values.imagePullPolicy
  "gpuResource" $values.gpuResource
  "podTemplate" $template -}}
{{- /* Only what is set, so that the default configuration suits an older image too. */ -}}
{{- range $key := list "defaultRequests" "defaultLimits" -}}
{{- range $name, $amount := get $values $key | default dict -}}
{{- $_ := merge $trial (dict $key (dict $name (toString $amount))) -}}
{{- end -}}
{{- end -}}
{{- if .Values.platformUserIds -}}
{{- $_ := set $trial "platformUserIds" true -}}
{{- end -}}
{{- toJson $trial -}}
{{- end -}}

{{/* Values that the schema admits one by one, but that make no sense together. */}}
{{- define "nasop.checkValues" -}}
{{- $watched := include "nasop.namespaces" . | fromJsonArray -}}
{{- if and .Values.watch.all .Values.watch.namespaces -}}
{{- fail "watch.all and watch.namespaces exclude each other" -}}
{{- end -}}
{{- if not .Values.storage.url -}}
{{- range $key := list "endpoint" "region" "secretName" -}}
{{- if get $.Values.storage $key -}}
{{- fail (printf "storage.%s needs storage.url; leave both out to use the bundled store" $key) -}}
{{- end -}}
{{- end -}}
{{- if and $watched (not (has .Release.Namespace $watched)) -}}
{{- fail (printf "the bundled store serves only the namespace %s, which is not in watch.namespaces; add it, or set storage.url" .Release.Namespace) -}}
{{- end -}}
{{- end -}}
{{- range $key := list "storage" "sharing" -}}
{{- range $namespace, $_ := (get $.Values $key | default dict).perNamespace -}}
{{- if and $watched (not (has $namespace $watched)) -}}
{{- fail (printf "%s.perNamespace names %s, which is not in watch.namespaces" $key $namespace) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if and .Values.trial.serviceAccount.annotations (not .Values.trial.serviceAccount.create) -}}
{{- fail "trial.serviceAccount.annotations needs trial.serviceAccount.create=true" -}}
{{- end -}}
{{- end -}}
