{{/* Names are fixed: clients look for them, and a cluster has one Tenon. */}}

{{- define "tenon.labels" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The labels that select one component's pods. Takes the component's name. */}}
{{- define "tenon.selector" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and the object's name. */}}
{{- define "tenon.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{- include "tenon.labels" $root | nindent 2 }}
{{- end }}

{{/* The kinds that tenants make. */}}
{{- define "tenon.kinds" -}}
[environments, packages, functions, functionreleases, functionversions, functionaliases, httptriggers, timetriggers, kuberneteswatchtriggers, messagequeuetriggers, canaryconfigs]
{{- end }}

{{/* Takes the root, an image's name, and the value that replaces all but its tag. */}}
{{- define "tenon.image" -}}
{{- $root := index . 0 }}{{ $image := $root.Values.image -}}
{{- $registry := $image.registry | default "ghcr.io/tenon-faas" | trimSuffix "/" -}}
{{ index . 2 | default (printf "%s/%s" $registry (index . 1)) }}:{{ $image.tag | default $root.Chart.AppVersion }}
{{- end }}

{{- define "tenon.claim" -}}
{{ .Values.archives.volume.existingClaim | default "tenon-archives" }}
{{- end }}

{{/* Not empty if only one node at a time can reach the archives. */}}
{{- define "tenon.oneNode" -}}
{{ if and (not .Values.archives.s3.url) (eq .Values.archives.volume.accessMode "ReadWriteOnce") }}true{{ end }}
{{- end }}

{{/* The templates below take the root and a component's name. */}}

{{- define "tenon.deployment" -}}
{{- $root := index . 0 }}{{ $name := index . 1 -}}
replicas: {{ (get $root.Values $name).replicas }}
strategy:
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
selector:
  matchLabels: {{- include "tenon.selector" $name | nindent 4 }}
{{- end }}

{{- define "tenon.pod" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $own := get $root.Values $name -}}
serviceAccountName: tenon-{{ $name }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if not $root.Values.clusterAssignsUsers }}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
{{- with $own.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- if and (eq $name "controller") (include "tenon.oneNode" $root) }}
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels: {{- include "tenon.selector" $name | nindent 12 }}
{{- else }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- include "tenon.selector" $name | nindent 8 }}
{{- end }}
{{- end }}

{{/* Takes the component's own flags as well. */}}
{{- define "tenon.container" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $values := $root.Values }}{{ $own := get $values $name -}}
name: {{ $name }}
image: {{ include "tenon.image" (list $root "tenon" $values.image.server) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args:
  - {{ $name }}
  - --watch-scope={{ $values.watchScope }}
  - --removal-strategy={{ $values.removalStrategy }}
  - --drain-timeout={{ int $values.drainSeconds }}s
  - {{ printf "--tenant-domain=%s" $values.tenantDomain | quote }}
  - --isolation={{ $values.isolation }}
  {{- if ne (toString $values.isolation) "trusted" }}
  - {{ printf "--egress=%s" (join "," ($values.egress | default (list "public"))) | quote }}
  {{- end }}
  {{- if $values.sharedRoutes }}
  - --shared-routes
  {{- end }}
  {{- if ($values.mcp).enabled }}
  - --mcp-listen=:8891
  {{- end }}
  {{- with ($values.webhooks).url }}
  - {{ printf "--webhook-url=%s" . | quote }}
  {{- end }}
  {{- with $values.namespaces }}
  - --namespaces={{ join "," . }}
  {{- end }}
  {{- range concat (index . 2) $values.extraArgs $own.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - {name: TENON_INSTALL_KEY, valueFrom: {secretKeyRef: {name: fission-internal-auth, key: secret}}}
  {{- with ($values.database).secret }}
  - {name: TENON_DATABASE_URL, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
  {{- end }}
  {{- if and ($values.webhooks).url (eq $name "controller") }}
  - {name: TENON_WEBHOOK_SECRET, valueFrom: {secretKeyRef: {name: {{ quote $values.webhooks.secret }}, key: secret}}}
  {{- end }}
  {{- if $own.caConfigMap }}
  - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/more-cas"}
  {{- end }}
  {{- range $variable, $value := $values.otel }}
  - {name: {{ $variable }}, value: {{ quote $value }}}
  {{- end }}
  {{- range concat $values.extraEnv $own.extraEnv }}
  - {{ toJson . }}
  {{- end }}
resources: {{ toJson $own.resources }}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
  failureThreshold: 6
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tenon.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tenon.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.selector" (index . 1) | nindent 6 }}
{{- end }}

{{/* A component's ServiceAccount, with its rights in the cluster and in this namespace. */}}
{{- define "tenon.account" -}}
{{- $root := index . 0 }}{{ $name := printf "tenon-%s" (index . 1) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenon.metadata" (list $root $name) | nindent 2 }}
  {{- with (get $root.Values (index . 1)).serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "tenon.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $root.Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "tenon.metadata" (list $root (print $name "-home")) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-home}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $root.Release.Namespace }}}]
{{- end }}
