# The chart's values on the test cluster.
image:
  registry: localhost
  tag: dev
# Tests of the shared URL space then need no install of their own.
sharedRoutes: true
router:
  lingerSeconds: 2
  caConfigMap: test-hosts # which hack/cluster makes
  service:
    # Queues, limits and leases are each router's own, so a test that counts them must
    # stay with one. Tests of two routers call the pods.
    sessionAffinity: ClientIP
archives:
  volume:
    storageClass: tenon-test
volumes:
  storageClass: tenon-test-functions
ingress:
  tlsSecrets: [shop-tls, other-tls]
