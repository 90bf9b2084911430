{{- /* Deleting a definition deletes every object of its kind, so no tool may do it in passing. */}}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false,Prune=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $definition := $.Files.Get $path | fromYaml }}
---
{{ merge $definition (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
