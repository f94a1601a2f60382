# The label makes the namespace a tenant. Without it, nothing below runs.
apiVersion: v1
kind: Namespace
metadata:
  name: quickstart-go
  labels:
    fission.io/managed: "true"
---
apiVersion: fission.io/v1
kind: Environment
metadata:
  name: go
  namespace: quickstart-go
spec:
  version: 3
  poolsize: 1
  runtime:
    image: ghcr.io/fission/go-env
  builder:
    image: ghcr.io/fission/go-builder
    command: build
---
# Paths start at the directory above this one.
kind: ArchiveUploadSpec
name: hello
include:
  - hello.go
---
apiVersion: fission.io/v1
kind: Package
metadata:
  name: hello
  namespace: quickstart-go
spec:
  environment:
    name: go
  source:
    type: url
    url: archive://hello
---
apiVersion: fission.io/v1
kind: Function
metadata:
  name: hello
  namespace: quickstart-go
spec:
  environment:
    name: go
  package:
    packageref:
      name: hello
    functionName: Handler
  InvokeStrategy:
    ExecutionStrategy:
      ExecutorType: poolmgr
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  name: hello
  namespace: quickstart-go
spec:
  relativeurl: /hello-go
  methods: [GET]
  functionref:
    type: name
    name: hello
