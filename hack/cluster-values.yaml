# The chart's values on the test cluster.
image:
  server: localhost/tenon
  agent: localhost/tenon-agent
  tag: dev
router:
  lingerSeconds: 2
archives:
  volume:
    storageClass: tenon-test
ingress:
  tlsSecrets: [shop-tls, other-tls]
