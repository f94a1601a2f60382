---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: functionreleases.fission.io
spec:
  group: fission.io
  names:
    kind: FunctionRelease
    listKind: FunctionReleaseList
    plural: functionreleases
    singular: functionrelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.functionName
      name: Function
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.cause
      name: Cause
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          FunctionRelease is one deploy or rollback of a function. It holds what was asked to change, and Tenon
          applies that to the Function as it is by then. `tenon deploy` and `tenon fn rollback` each make one.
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
            description: FunctionReleaseSpec says what is to change. What it leaves
              out stays as it is.
            properties:
              acceptedAt:
                description: AcceptedAt orders a function's releases. By default it
                  is when this object was made.
                format: date-time
                type: string
              canary:
                description: Canary moves the function's calls to the release in steps.
                properties:
                  failureThreshold:
                    description: FailureThreshold is by how many percentage points
                      the new code's calls may fail more often than the old code's.
                    maximum: 100
                    minimum: 0
                    type: integer
                  interval:
                    description: Interval is how long each step is measured.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration above 0 and at most 24h
                      rule: duration(self) > duration('0s') && duration(self) <= duration('24h')
                  step:
                    description: Step is how many percentage points of the calls are
                      moved at a time.
                    maximum: 100
                    minimum: 1
                    type: integer
                required:
                - failureThreshold
                - interval
                - step
                type: object
              cancel:
                description: Cancel ends the release, unless it has gone live already.
                type: boolean
              check:
                description: Check is a path that must answer with a 2xx before callers
                  get the release.
                maxLength: 2048
                type: string
              code:
                description: Code is the new code. It is removed once the release
                  has ended, if it is large.
                properties:
                  command:
                    description: Command starts a program.
                    maxLength: 4096
                    type: string
                  detection:
                    description: Detection becomes the function's.
                    properties:
                      command:
                        description: Command is the one that the rule gave.
                        maxLength: 4096
                        type: string
                      entrypoint:
                        description: Entrypoint is the one that the deploy was given
                          for a directory.
                        maxLength: 1024
                        type: string
                      releaseCommand:
                        description: ReleaseCommand is the one that the code names.
                        maxLength: 4096
                        type: string
                      rule:
                        description: Rule names what in the code decided how it runs,
                          such as procfile. It is empty for a module.
                        maxLength: 32
                        type: string
                      siteDir:
                        description: SiteDir is the directory that the deploy was
                          told has the site.
                        maxLength: 1024
                        type: string
                      style:
                        description: Style is the one that the rule gave.
                        enum:
                        - ""
                        - fission
                        - fetch
                        - server
                        - lambda
                        - lambda-v1
                        - program
                        - static
                        - workflow
                        type: string
                    type: object
                  entrypoint:
                    description: Entrypoint is what to call in the code, in the runtime's
                      own notation.
                    type: string
                  language:
                    description: Language is one that has a built-in runtime, such
                      as node. It is static for a site with no build, which has no
                      environment.
                    maxLength: 63
                    minLength: 1
                    type: string
                  notes:
                    description: Notes are for whoever has sent the code.
                    items:
                      type: string
                    maxItems: 20
                    type: array
                  package:
                    description: Package becomes that of the new version, with the
                      release's environment.
                    properties:
                      buildcmd:
                        description: BuildCommand replaces the environment's build
                          command.
                        type: string
                      bundle:
                        description: Bundle has Tenon bundle the source's TypeScript,
                          as the first step of a build.
                        properties:
                          externalPackages:
                            description: ExternalPackages leaves imported packages
                              to node_modules.
                            type: boolean
                          main:
                            description: Main is the path of the file in the source.
                            maxLength: 1024
                            type: string
                          module:
                            description: Module asks for an ES module even if CommonJS
                              would do.
                            type: boolean
                          output:
                            description: Output is the path of the bundle, without
                              an extension.
                            maxLength: 1024
                            type: string
                          skipBuilder:
                            description: SkipBuilder makes bundling the whole build,
                              so the environment needs no builder.
                            type: boolean
                        type: object
                      deployment:
                        description: Deployment is the code that runs. A build overwrites
                          it.
                        properties:
                          checksum:
                            description: Checksum is compared with what the URL gives.
                            properties:
                              sum:
                                description: Sum is the digest in hexadecimal.
                                type: string
                              type:
                                description: Type is the algorithm.
                                enum:
                                - ""
                                - sha256
                                type: string
                            type: object
                          literal:
                            description: Literal is the content itself, at most 256
                              KiB.
                            pattern: ^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$
                            type: string
                            x-kubernetes-validations:
                            - message: a literal holds at most 256 KiB; upload a larger
                                archive
                              rule: size(self) < 349528 || size(self) == 349528 &&
                                self.endsWith('==')
                          oci:
                            description: OCI is an image whose files are the code.
                            properties:
                              digest:
                                description: Digest pins the image. It is that of
                                  a manifest or of an index.
                                pattern: ^(sha256:[0-9a-f]{64})?$
                                type: string
                              image:
                                description: Image is the image's reference.
                                type: string
                              imagePullSecrets:
                                description: ImagePullSecrets name the Secrets to
                                  pull the image with.
                                items:
                                  description: |-
                                    LocalObjectReference contains enough information to let you locate the
                                    referenced object inside the same namespace.
                                  properties:
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                type: array
                              subPath:
                                description: SubPath is the code's directory in the
                                  image.
                                maxLength: 1024
                                type: string
                                x-kubernetes-validations:
                                - message: subPath must be relative and have no ..
                                    in it
                                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                            required:
                            - image
                            type: object
                          type:
                            description: Type is a hint; the field that is set decides.
                            enum:
                            - ""
                            - literal
                            - url
                            - oci
                            type: string
                          url:
                            description: URL is that of an uploaded archive, or any
                              http or https address.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set only one of literal, url and oci
                          rule: '(has(self.literal) && size(self.literal) > 0 ? 1
                            : 0) + (has(self.url) && size(self.url) > 0 ? 1 : 0) +
                            (has(self.oci) ? 1 : 0) <= 1'
                      environment:
                        description: Environment is the one whose builder builds the
                          source.
                        properties:
                          name:
                            description: Name is the object's name.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                          namespace:
                            description: Namespace is the referring object's own,
                              or empty.
                            type: string
                        type: object
                      source:
                        description: Source is the input of a build.
                        properties:
                          checksum:
                            description: Checksum is compared with what the URL gives.
                            properties:
                              sum:
                                description: Sum is the digest in hexadecimal.
                                type: string
                              type:
                                description: Type is the algorithm.
                                enum:
                                - ""
                                - sha256
                                type: string
                            type: object
                          literal:
                            description: Literal is the content itself, at most 256
                              KiB.
                            pattern: ^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$
                            type: string
                            x-kubernetes-validations:
                            - message: a literal holds at most 256 KiB; upload a larger
                                archive
                              rule: size(self) < 349528 || size(self) == 349528 &&
                                self.endsWith('==')
                          oci:
                            description: OCI is an image whose files are the code.
                            properties:
                              digest:
                                description: Digest pins the image. It is that of
                                  a manifest or of an index.
                                pattern: ^(sha256:[0-9a-f]{64})?$
                                type: string
                              image:
                                description: Image is the image's reference.
                                type: string
                              imagePullSecrets:
                                description: ImagePullSecrets name the Secrets to
                                  pull the image with.
                                items:
                                  description: |-
                                    LocalObjectReference contains enough information to let you locate the
                                    referenced object inside the same namespace.
                                  properties:
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                  type: object
                                  x-kubernetes-map-type: atomic
                                type: array
                              subPath:
                                description: SubPath is the code's directory in the
                                  image.
                                maxLength: 1024
                                type: string
                                x-kubernetes-validations:
                                - message: subPath must be relative and have no ..
                                    in it
                                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                            required:
                            - image
                            type: object
                          type:
                            description: Type is a hint; the field that is set decides.
                            enum:
                            - ""
                            - literal
                            - url
                            - oci
                            type: string
                          url:
                            description: URL is that of an uploaded archive, or any
                              http or https address.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: a source archive cannot be an OCI image
                          rule: '!has(self.oci)'
                        - message: set only one of literal, url and oci
                          rule: '(has(self.literal) && size(self.literal) > 0 ? 1
                            : 0) + (has(self.url) && size(self.url) > 0 ? 1 : 0) +
                            (has(self.oci) ? 1 : 0) <= 1'
                      target:
                        description: Target tells Tenon's own builders what to make
                          of the source.
                        properties:
                          dir:
                            description: Dir is the project to build, if the source
                              is a workspace of several.
                            maxLength: 1024
                            type: string
                            x-kubernetes-validations:
                            - message: dir must be relative and have no .. in it
                              rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                          output:
                            description: Output is where in Dir the build script writes
                              a site. By default the builder looks in the usual places.
                            maxLength: 1024
                            type: string
                            x-kubernetes-validations:
                            - message: output must be relative and have no .. in it
                              rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
                          style:
                            description: Style is program or static, or empty for
                              a module. The artifact of a static build is the site
                              alone.
                            enum:
                            - ""
                            - program
                            - static
                            type: string
                        type: object
                    required:
                    - environment
                    type: object
                  style:
                    description: Style is empty if it is left to the runtime, or to
                      the function's settings.
                    enum:
                    - ""
                    - fission
                    - fetch
                    - server
                    - lambda
                    - lambda-v1
                    - program
                    - static
                    - workflow
                    type: string
                  workingDir:
                    description: WorkingDir is the directory of the code in which
                      it runs.
                    maxLength: 1024
                    type: string
                required:
                - language
                - package
                type: object
              environment:
                description: Environment names an existing one. By default the function
                  keeps its own, unless its language changes.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                type: string
              functionName:
                description: FunctionName is the function's. A release with code makes
                  the function if it is missing.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              functionUID:
                description: FunctionUID, if set, keeps the release from changing
                  a later function of the same name.
                type: string
              rollback:
                description: |-
                  Rollback returns to an earlier version, and cancels the releases that were accepted before this one.
                  With it, the fields below have no effect.
                properties:
                  version:
                    description: Version is the one to go to. With none, the function
                      stays as it is.
                    maxLength: 253
                    type: string
                type: object
              route:
                description: Route changes the route that has the function's name.
                properties:
                  auth:
                    description: Auth says whether callers must show a key of the
                      tenant.
                    enum:
                    - key
                    - none
                    type: string
                  host:
                    description: Host is one of the tenant's hosts, at which the function
                      is to have every path. "none" takes that away.
                    maxLength: 253
                    type: string
                  invocationMode:
                    description: InvocationMode says whether each call is stored,
                      and delivered later.
                    enum:
                    - sync
                    - async
                    type: string
                  none:
                    description: None takes the route away, and makes the function
                      private.
                    type: boolean
                  path:
                    description: Path is the route's path.
                    type: string
                  prefix:
                    description: Prefix is a path below which the function gets every
                      call.
                    type: string
                type: object
              settings:
                description: Settings are those to change, as a request to Tenon's
                  API has them. They are removed as Code is.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - functionName
            type: object
          status:
            description: FunctionReleaseStatus is how far a release has come.
            properties:
              announced:
                description: Announced says that its end has been passed on to the
                  operator's webhooks.
                type: boolean
              canaryShare:
                description: CanaryShare is the percentage of the calls that the release
                  has, as a canary.
                type: integer
              cause:
                description: Cause says why it has failed or was cancelled.
                type: string
              command:
                description: Command is the one that starts a program.
                type: string
              endedAt:
                description: EndedAt is when it became live, failed or cancelled.
                format: date-time
                type: string
              functionUID:
                description: FunctionUID is that of the function at that time, if
                  there was one. The release is deleted with it.
                type: string
              language:
                description: Language is that of the code.
                type: string
              log:
                description: Log has the last lines of the build or the code that
                  failed.
                items:
                  type: string
                type: array
              notes:
                description: Notes say what was done along the way.
                items:
                  type: string
                type: array
              previousVersion:
                description: PreviousVersion is the one that was live before.
                type: string
              releaseCommandLog:
                description: ReleaseCommandLog has the last lines that it has printed,
                  once it has ended.
                type: string
              releaseCommandState:
                description: ReleaseCommandState is begun from just before the release
                  command starts, and then succeeded or failed.
                type: string
              rule:
                description: Rule names what decided how the code runs, such as procfile.
                type: string
              state:
                description: State is building, trying or canary, and in the end live,
                  failed or cancelled. It is empty while the release is queued.
                type: string
              style:
                description: Style is the one that the code was found to have.
                enum:
                - ""
                - fission
                - fetch
                - server
                - lambda
                - lambda-v1
                - program
                - static
                - workflow
                type: string
              url:
                description: URL is where the function answers, unless it has no route.
                type: string
              version:
                description: Version is the one that the release made, or went back
                  to.
                type: string
              volumeState:
                description: |-
                  VolumeState is copied once the function's volume has been copied, or new if there was none. It is restored
                  once a failure has been undone, and empty once the release is live.
                type: string
              warnings:
                description: Warnings say what may not be as its author expects.
                items:
                  type: string
                type: array
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
