{{/* What the chart asks of the cluster. Under `helm template` there is no answer, and no check. */}}

{{/* Whether the CRD is there, and not this release's. Helm would refuse to take it over. */}}
{{- define "nasop.crdIsForeign" -}}
{{- if .Values.crd.install -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nasexperiments.nasop.dev" -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" . -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" . -}}
{{- if or (ne $name $.Release.Name) (ne $namespace $.Release.Namespace) }}true{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
Fails if nothing can bind the bundled store's claim, for which `--wait` would wait in silence.
A lookup that is forbidden fails the release, and only `crd.install` implies cluster-wide rights.
*/}}
{{- define "nasop.checkStorageClass" -}}
{{- $claim := printf "%s-store" (include "nasop.name" .) -}}
{{- $wanted := .Values.bundledStore.storageClassName | default "" -}}
{{- $classes := dict -}}
{{- if .Values.crd.install -}}
{{- $classes = lookup "storage.k8s.io/v1" "StorageClass" "" "" -}}
{{- end -}}
{{- if hasKey $classes "items" -}}
{{- $found := dig "spec" "volumeName" "" (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) -}}
{{- $names := list -}}
{{- range $classes.items -}}
{{- $names = append $names .metadata.name -}}
{{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" -}}
{{- $found = or $found (eq .metadata.name $wanted) (and (not $wanted) (has "true" (values $marks))) -}}
{{- end -}}
{{- if not $found -}}
{{- range (lookup "v1" "PersistentVolume" "" "").items -}}
{{- $for := .spec.claimRef | default (dict "name" $claim "namespace" $.Release.Namespace) -}}
{{- $isFree := and (eq $for.name $claim) (eq $for.namespace $.Release.Namespace) -}}
{{- $found = or $found (and $isFree (eq (.spec.storageClassName | default "") $wanted)) -}}
{{- end -}}
{{- end -}}
{{- if not $found -}}
{{- $lacking := empty $wanted | ternary "default StorageClass" (printf "StorageClass %s" $wanted) -}}
{{- fail (printf "the bundled store needs a volume, and the cluster has no %s. Set bundledStore.storageClassName (the cluster has: %s), or set storage.url to use a bucket of your own" $lacking (join ", " $names | default "none")) -}}
{{- end -}}
{{- end -}}
{{- end -}}
