{{- /* A template, because Helm never upgrades what is in a chart's crds folder. */ -}}
{{- if and .Values.crd.install (not (include "nasop.crdIsForeign" .)) }}
{{- $crd := .Files.Get "files/nasexperiments.yaml" | fromYaml }}
{{- $keep := dict "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- mergeOverwrite $crd (dict "metadata" $keep) | toYaml }}
{{- end }}
