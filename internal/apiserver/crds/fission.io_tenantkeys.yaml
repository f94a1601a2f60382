---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: tenantkeys.fission.io
spec:
  group: fission.io
  names:
    kind: TenantKey
    listKind: TenantKeyList
    plural: tenantkeys
    singular: tenantkey
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.lastUsedAt
      name: Used
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: TenantKey lets the bearer of a token act for one tenant. `tenon
          key create` makes one.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: TenantKeySpec describes a TenantKey.
            properties:
              expiresAt:
                description: ExpiresAt is when the key stops working. With none, it
                  works until it is revoked.
                format: date-time
                type: string
              hash:
                description: Hash is the token's SHA-256. The token itself is stored
                  nowhere.
                pattern: ^[0-9a-f]{64}$
                type: string
              namespaceUID:
                description: NamespaceUID keeps the key from opening a later namespace
                  of the same name.
                type: string
              role:
                description: Role says what the key may do.
                enum:
                - deploy
                - view
                - call
                - exec
                - admin
                type: string
              serviceAccount:
                description: ServiceAccount is, on a cluster, the one in Tenon's namespace
                  that the token is for.
                type: string
            required:
            - hash
            - namespaceUID
            - role
            type: object
            x-kubernetes-validations:
            - message: a key cannot be changed; create another, and revoke this one
              rule: self == oldSelf
          status:
            description: TenantKeyStatus is what has been seen of a key.
            properties:
              lastUsedAt:
                description: LastUsedAt is when Tenon last saw the token, to within
                  a minute.
                format: date-time
                type: string
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
