# The label makes the namespace a tenant. Without it, nothing below runs.
apiVersion: v1
kind: Namespace
metadata:
  name: quickstart
  labels:
    fission.io/managed: "true"
---
apiVersion: fission.io/v1
kind: Environment
metadata:
  name: node
  namespace: quickstart
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/node-env
---
# Paths start at the directory above this one.
kind: ArchiveUploadSpec
name: hello
include:
  - hello.js
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: hello
  namespace: quickstart
spec:
  environment:
    name: node
  deployment:
    type: url
    url: archive://hello
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: hello
  namespace: quickstart
spec:
  environment:
    name: node
  package:
    packageref:
      name: hello
  InvokeStrategy:
    ExecutionStrategy:
      ExecutorType: poolmgr
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: hello
  namespace: quickstart
spec:
  relativeurl: /hello
  methods: [GET]
  functionref:
    type: name
    name: hello
