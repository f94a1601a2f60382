{{- /* Helm would never upgrade what is in a crds directory. */}}
{{- if .Values.installCRDs }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toJson }}
{{- end }}
{{- end }}
