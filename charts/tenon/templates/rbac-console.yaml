{{- if .Values.console.editTenants }}
# The console's Enable and Disable set and remove a namespace's label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-console
  labels: {{- include "tenon.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenon-console
  labels: {{- include "tenon.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenon-console}
subjects:
  - {kind: ServiceAccount, name: tenon-controller, namespace: {{ quote .Release.Namespace }}}
{{- end }}
