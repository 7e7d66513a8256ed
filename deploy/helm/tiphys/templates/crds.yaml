{{- /* They are not in crds/, because Helm 4 applies those over the ones that exist. */}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not ($.Capabilities.APIVersions.Has (printf "argoproj.io/v1alpha1/%s" $crd.spec.names.kind)) }}
{{- /* At the next upgrade it exists, and so leaves the release. Deleting it would delete every object of its kind. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
