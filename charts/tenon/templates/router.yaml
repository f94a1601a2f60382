{{- $router := .Values.router }}
{{- $flags := list }}
{{- if $router.tlsSecret }}
{{- $flags = concat $flags (list "--tls-cert=/tls/tls.crt" "--tls-key=/tls/tls.key") }}
{{- end }}
{{- if .Values.auth.secret }}
{{- $flags = append $flags "--auth" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tenon.metadata" (list . "router") | nindent 2 }}
spec:
  {{- include "tenon.deployment" (list . "router") | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "tenon.selector" "router" | nindent 8 }}
        application: fission-router
      annotations: {{ toJson $router.podAnnotations }}
    spec:
      {{- include "tenon.pod" (list . "router") | nindent 6 }}
      # Lingering, draining, and handing the leases back.
      terminationGracePeriodSeconds: {{ add $router.lingerSeconds .Values.drainSeconds 30 }}
      containers:
        - {{- include "tenon.container" (list . "router" $flags) | nindent 10 }}
          {{- with .Values.auth.secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ int $router.lingerSeconds }}}
          ports:
            - {name: http, containerPort: 8888}
            - {name: internal, containerPort: 8889}
            - {name: gateway, containerPort: 8890}
            - {name: admin, containerPort: 8880}
            - {name: canary-open, containerPort: 8893}
            - {name: canary-egress, containerPort: 8894}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $router.tlsSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $router.caConfigMap }}
            - {name: more-cas, mountPath: /more-cas, readOnly: true}
            {{- end }}
      volumes:
        {{- with $router.caConfigMap }}
        - {name: more-cas, configMap: {name: {{ quote . }}}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- with $router.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
# Fission's CLI finds the router by this label, and needs the port as a number.
apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" (list . "router") | nindent 2 }}
    application: fission-router
  annotations: {{ toJson $router.service.annotations }}
spec:
  type: {{ $router.service.type }}
  sessionAffinity: {{ $router.service.sessionAffinity }}
  selector: {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    {{- if $router.tlsSecret }}
    - {name: https, port: 443, targetPort: 8888, appProtocol: https}
    {{- else }}
    - {name: http, port: 80, targetPort: 8888}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" (list . "router-internal") | nindent 2 }}
spec:
  selector: {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    - {name: internal, port: 8889, targetPort: 8889}
    - {name: gateway, port: 8890, targetPort: 8890}
    # By name, so that they lead only to routers that have them.
    - {name: canary-open, port: 8893, targetPort: canary-open}
    - {name: canary-egress, port: 8894, targetPort: canary-egress}
{{- if (.Values.mcp).enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" (list . "mcp") | nindent 2 }}
spec:
  selector: {{- include "tenon.selector" "router" | nindent 4 }}
  ports:
    - {name: mcp, port: 8890, targetPort: 8891}
{{- end }}
---
# Routers find each other by this name.
apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" (list . "router-peers") | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "tenon.selector" "router" | nindent 4 }}
---
{{ include "tenon.budget" (list . "router") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tenon.metadata" (list . "tenon-endpoints") | nindent 2 }}
data:
  router: http{{ if $router.tlsSecret }}s{{ end }}://router.{{ .Release.Namespace }}
  tenantDomain: {{ quote .Values.tenantDomain }}
  sharedRoutes: {{ quote (.Values.sharedRoutes | default false) }}
  images: {{ include "tenon.image" (list . "*" "") | quote }}
