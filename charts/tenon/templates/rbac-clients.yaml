# Whoever may make a token for this account administers Tenon.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tenon.metadata" (list . "tenon-admin") | nindent 2 }}
automountServiceAccountToken: false
---
# What the CLI needs to reach the admin listener. The controller binds it to the
# ServiceAccount tenon-client of each tenant.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "tenon.metadata" (list . "tenon-client") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenon-endpoints]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
# Lets those who may edit or view a namespace do the same with its functions.
{{- range $role, $verbs := dict "edit" "[create, update, patch, delete, deletecollection]" "view" "[get, list, watch]" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenon-{{ $role }}
  labels:
    {{- include "tenon.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [fission.io]
    resources: {{ include "tenon.kinds" $ }}
    verbs: {{ $verbs }}
  {{- if eq $role "edit" }}
  - apiGroups: [fission.io]
    resources: [packages/status] # to ask for a build
    verbs: [update, patch]
  {{- end }}
---
{{- end }}
