{{- if .Values.installKey }}
{{- $old := lookup "v1" "Secret" .Release.Namespace "fission-internal-auth" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tenon.metadata" (list . "fission-internal-auth") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  secret: {{ dig "data" "secret" (randAlphaNum 48 | b64enc) $old | quote }}
{{- end }}
