image:
  # -- Where all images are: the server's, the agent's, and the runtimes and builders that
  # `tenon deploy` chooses. Empty means ghcr.io/tenon-faas.
  registry: ""
  # -- Another name, with its registry, for the server's or the agent's image alone.
  server: ""
  agent: ""
  # -- Of all images. Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # -- Secrets of type kubernetes.io/dockerconfigjson in this namespace: [{name: registry}].
  # They serve the controller and the routers, and no tenant gets them.
  pullSecrets: []
  # -- With those and a `registry`, say how tenants' pods pull the agent and the runtimes.
  # Either the nodes can, by a login of their own or with none,
  nodesCanPull: false
  # -- or each tenant gets a copy of these Secrets, which it can read. Name only a login
  # that you would hand to every tenant.
  tenantPullSecrets: []

# -- cluster: one watch for each kind. namespace: one for each kind and tenant, and
# no right to read tenants' objects across namespaces.
watchScope: cluster
# -- What removing a tenant's label does: dispatch-remove or track-only.
removalStrategy: dispatch-remove
# -- Namespaces that are tenants whatever their labels.
namespaces: []
# -- Each tenant has the host <tenant>.<tenantDomain>.
tenantDomain: localhost
# -- How long calls may go on when their tenant leaves, their router stops or their pod is evicted.
drainSeconds: 300

# -- Empty: walls between tenants, and only one tenant if the cluster enforces no NetworkPolicy.
# strict: the same walls, and no start without them. trusted: none, for teams that trust each other.
isolation: ""
# -- On hosts that are no tenant's, serve all tenants' routes in one URL space, and not only
# those of the tenant default. Any tenant can then take any free path there.
sharedRoutes: false
# -- Behind walls, what functions may reach unless their namespace says otherwise:
# none, or any of public and CIDR[:PORT].
egress: [public]
# -- More ranges that are the cluster's own, and so never public. Tenon finds those of the nodes,
# of Services and of pods, unless the network plugin gives pods public addresses of its own choice.
clusterRanges: []

# -- Gives no pod a user or group ID, for a cluster that assigns them, such as OpenShift.
clusterAssignsUsers: false

# -- More flags and variables for both the controller and the routers.
extraArgs: []
extraEnv: []

controller:
  # -- One leads; the others take over when it stops.
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # -- Such as eks.amazonaws.com/role-arn, for S3.
  serviceAccountAnnotations: {}

router:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # -- How long a stopping router still takes new connections. It must cover the
  # time that your load balancer needs to notice.
  lingerSeconds: 5
  # -- A Secret of type kubernetes.io/tls. The routers then serve HTTPS alone, on the
  # Service's port 443, and pick up a renewed certificate by themselves.
  tlsSecret: ""
  # -- A ConfigMap of more CA certificates, in PEM under any keys. The routers trust these
  # too when they add a credential to a request. Restart them after a change.
  caConfigMap: ""
  service:
    type: ClusterIP
    # -- ClientIP keeps each client with one router.
    sessionAffinity: None
    annotations: {}

api:
  # -- Serves the API and the console over TLS, at the Service api, and lets the controller
  # write namespaces, keys and tenants' Secrets. docs/security.md lists those rights.
  enabled: false
  # -- A Secret of type kubernetes.io/tls. With none, the chart makes tenon-api-tls, whose
  # ca.crt clients must trust.
  tlsSecret: ""
  # -- More host names for the certificate that the chart makes.
  hosts: []
  service:
    type: ClusterIP
    annotations: {}

auth:
  # -- A Secret with the keys AUTH_USERNAME, AUTH_PASSWORD and JWT_SIGNING_KEY. Calls
  # then need a token from /auth/login.
  secret: ""

# What Tenon makes of an HTTPTrigger that asks for an Ingress.
ingress:
  # -- Empty means the cluster's default class.
  className: ""
  # -- The annotations that tenants may set, each a key or a prefix and *.
  annotations: []
  # -- The Secrets in this namespace that tenants may name for TLS. The controller can
  # read these and no other here. Label each tenon.dev/tenant=<its tenant>.
  tlsSecrets: []
  # -- Also make HTTPRoutes, which needs the Gateway API's CRDs.
  gatewayAPI: false

# -- OpenTelemetry's variables, for the controller and the routers, such as
# {OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector.monitoring:4318"}. One that holds
# a secret belongs in extraEnv, with a secretKeyRef.
otel: {}

functions:
  # -- The user of functions and builds. 0 leaves it to each image, and the pods then
  # fail the restricted Pod Security level.
  user: 65532
  # -- The RuntimeClass of functions and builds, such as one for gVisor or Kata.
  runtimeClassName: ""
  # -- Of the agent, which runs beside each function and unpacks its code. They must pass
  # tenants' LimitRanges, and count in their quotas.
  agentResources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: 200m, memory: 128Mi}
  # -- For the pods of functions and builds, such as those that a mesh reads.
  podLabels: {}
  podAnnotations: {}

# Each function's volume is a PersistentVolumeClaim in its tenant's namespace, of the size of tenon.dev/max-volume-bytes.
volumes:
  # -- Empty means the cluster's default class.
  storageClass: ""
  # -- Of a volume whose tenant has no such limit.
  size: 10Gi

database:
  # -- A Secret whose key `url` names a PostgreSQL database: postgres://USER:PASSWORD@HOST/DATABASE.
  # Async calls, state, built-in topics, usage and logs that outlast a restart need one.
  secret: ""

# Events for your backend, such as a release that has ended. They need database.secret.
webhooks:
  # -- Where they are sent: https://HOST/PATH.
  url: ""
  # -- A Secret whose key `secret` signs them: whsec_ and then 32 random bytes in Base64.
  secret: ""

# The install's own Kafka, for MessageQueueTriggers of the kind fission.
kafka:
  # -- HOST:PORT, with commas between.
  brokers: ""
  # -- A Secret with any of the keys tls, ca, cert, key, sasl, username and password.
  secret: ""
  # -- What a tenant's topics must begin with, such as "{tenant}.", which is the default behind walls.
  topicPrefix: ""

mcp:
  # -- Offers functions as tools at /mcp on port 8890 of the Service mcp.
  enabled: false

# Uploaded and built archives are kept on a volume, or in S3 if s3.url is set.
archives:
  volume:
    # -- ReadWriteOnce keeps all controllers on one node. With ReadWriteMany, or S3,
    # they spread out and survive the loss of a node.
    accessMode: ReadWriteOnce
    size: 10Gi
    # -- Empty means the cluster's default class.
    storageClass: ""
    # -- A claim of your own, with that accessMode, in place of the chart's.
    existingClaim: ""
  s3:
    # -- https://HOST/BUCKET[/PREFIX]
    url: ""
    region: ""
    # -- A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. With none, the
    # role of the ServiceAccount tenon-controller is used, if it has one.
    secret: ""
  # -- The chart refuses to change where archives are kept until this says that you
  # have copied them there.
  moved: false

networkPolicy:
  # -- Lets only Tenon reach function pods and its own inner ports. Without it there are no walls.
  enabled: true
  # -- More peers that may reach the admin port, such as Prometheus.
  adminFrom: []

monitoring:
  # -- For the Prometheus Operator. Add Prometheus to networkPolicy.adminFrom too.
  serviceMonitor: false
  # -- Alert rules, as a PrometheusRule.
  alerts: false
  # -- For those two, if your Prometheus picks them by label: {release: prometheus}.
  labels: {}
  # -- A ConfigMap that Grafana's sidecar loads a dashboard from.
  dashboard: false

console:
  # -- Lets the controller label namespaces, which the console's Enable and Disable need.
  editTenants: true

# -- Set to false to manage the CRDs yourself.
installCRDs: true
# -- Set to false to make the Secret fission-internal-auth yourself, as you must if
# the chart is rendered without access to the cluster.
installKey: true
