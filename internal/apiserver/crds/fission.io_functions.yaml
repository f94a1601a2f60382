---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: functions.fission.io
spec:
  group: fission.io
  names:
    kind: Function
    listKind: FunctionList
    plural: functions
    shortNames:
    - fn
    singular: function
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environment.name
      name: Environment
      type: string
    - jsonPath: .spec.package.packageref.name
      name: Package
      priority: 1
      type: string
    - jsonPath: .spec.InvokeStrategy.ExecutionStrategy.ExecutorType
      name: Executor
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Function is code with an entry point, and the rules for scaling
          it.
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
            description: Spec is the function's settings. A state.maxValueBytes above
              1048576 is refused, unless it is stored already.
            properties:
              InvokeStrategy:
                description: InvokeStrategy chooses the executor.
                properties:
                  ExecutionStrategy:
                    description: ExecutionStrategy says how instances are run and
                      scaled.
                    properties:
                      ExecutorType:
                        description: ExecutorType is poolmgr when empty.
                        enum:
                        - ""
                        - poolmgr
                        - newdeploy
                        - container
                        type: string
                      MaxScale:
                        description: MaxScale is the most instances.
                        format: int32
                        type: integer
                      MinScale:
                        description: MinScale is the fewest instances; 0 lets the
                          function scale to zero.
                        format: int32
                        type: integer
                      SpecializationTimeout:
                        description: SpecializationTimeout is the time allowed for
                          a cold start, in seconds, at least 120.
                        format: int32
                        type: integer
                      TargetCPUPercent:
                        description: TargetCPUPercent is the autoscaler's target when
                          there are no hpaMetrics. 0 means 80.
                        format: int32
                        type: integer
                      hpaBehavior:
                        description: Behavior is passed to the HorizontalPodAutoscaler.
                        properties:
                          scaleDown:
                            description: |-
                              scaleDown is scaling policy for scaling Down.
                              If not set, the default value is to allow to scale down to minReplicas pods, with a
                              300 second stabilization window (i.e., the highest recommendation for
                              the last 300sec is used).
                            properties:
                              policies:
                                description: |-
                                  policies is a list of potential scaling polices which can be used during scaling.
                                  If not set, use the default values:
                                  - For scale up: allow doubling the number of pods, or an absolute change of 4 pods in a 15s window.
                                  - For scale down: allow all pods to be removed in a 15s window.
                                items:
                                  description: HPAScalingPolicy is a single policy
                                    which must hold true for a specified past interval.
                                  properties:
                                    periodSeconds:
                                      description: |-
                                        periodSeconds specifies the window of time for which the policy should hold true.
                                        PeriodSeconds must be greater than zero and less than or equal to 1800 (30 min).
                                      format: int32
                                      type: integer
                                    type:
                                      description: type is used to specify the scaling
                                        policy.
                                      type: string
                                    value:
                                      description: |-
                                        value contains the amount of change which is permitted by the policy.
                                        It must be greater than zero
                                      format: int32
                                      type: integer
                                  required:
                                  - periodSeconds
                                  - type
                                  - value
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              selectPolicy:
                                description: |-
                                  selectPolicy is used to specify which policy should be used.
                                  If not set, the default value Max is used.
                                type: string
                              stabilizationWindowSeconds:
                                description: |-
                                  stabilizationWindowSeconds is the number of seconds for which past recommendations should be
                                  considered while scaling up or scaling down.
                                  StabilizationWindowSeconds must be greater than or equal to zero and less than or equal to 3600 (one hour).
                                  If not set, use the default values:
                                  - For scale up: 0 (i.e. no stabilization is done).
                                  - For scale down: 300 (i.e. the stabilization window is 300 seconds long).
                                format: int32
                                type: integer
                              tolerance:
                                anyOf:
                                - type: integer
                                - type: string
                                description: |-
                                  tolerance is the tolerance on the ratio between the current and desired
                                  metric value under which no updates are made to the desired number of
                                  replicas (e.g. 0.01 for 1%). Must be greater than or equal to zero. If not
                                  set, the default cluster-wide tolerance is applied (by default 10%).

                                  For example, if autoscaling is configured with a memory consumption target of 100Mi,
                                  and scale-down and scale-up tolerances of 5% and 1% respectively, scaling will be
                                  triggered when the actual consumption falls below 95Mi or exceeds 101Mi.
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                            type: object
                          scaleUp:
                            description: |-
                              scaleUp is scaling policy for scaling Up.
                              If not set, the default value is the higher of:
                                * increase no more than 4 pods per 60 seconds
                                * double the number of pods per 60 seconds
                              No stabilization is used.
                            properties:
                              policies:
                                description: |-
                                  policies is a list of potential scaling polices which can be used during scaling.
                                  If not set, use the default values:
                                  - For scale up: allow doubling the number of pods, or an absolute change of 4 pods in a 15s window.
                                  - For scale down: allow all pods to be removed in a 15s window.
                                items:
                                  description: HPAScalingPolicy is a single policy
                                    which must hold true for a specified past interval.
                                  properties:
                                    periodSeconds:
                                      description: |-
                                        periodSeconds specifies the window of time for which the policy should hold true.
                                        PeriodSeconds must be greater than zero and less than or equal to 1800 (30 min).
                                      format: int32
                                      type: integer
                                    type:
                                      description: type is used to specify the scaling
                                        policy.
                                      type: string
                                    value:
                                      description: |-
                                        value contains the amount of change which is permitted by the policy.
                                        It must be greater than zero
                                      format: int32
                                      type: integer
                                  required:
                                  - periodSeconds
                                  - type
                                  - value
                                  type: object
                                type: array
                                x-kubernetes-list-type: atomic
                              selectPolicy:
                                description: |-
                                  selectPolicy is used to specify which policy should be used.
                                  If not set, the default value Max is used.
                                type: string
                              stabilizationWindowSeconds:
                                description: |-
                                  stabilizationWindowSeconds is the number of seconds for which past recommendations should be
                                  considered while scaling up or scaling down.
                                  StabilizationWindowSeconds must be greater than or equal to zero and less than or equal to 3600 (one hour).
                                  If not set, use the default values:
                                  - For scale up: 0 (i.e. no stabilization is done).
                                  - For scale down: 300 (i.e. the stabilization window is 300 seconds long).
                                format: int32
                                type: integer
                              tolerance:
                                anyOf:
                                - type: integer
                                - type: string
                                description: |-
                                  tolerance is the tolerance on the ratio between the current and desired
                                  metric value under which no updates are made to the desired number of
                                  replicas (e.g. 0.01 for 1%). Must be greater than or equal to zero. If not
                                  set, the default cluster-wide tolerance is applied (by default 10%).

                                  For example, if autoscaling is configured with a memory consumption target of 100Mi,
                                  and scale-down and scale-up tolerances of 5% and 1% respectively, scaling will be
                                  triggered when the actual consumption falls below 95Mi or exceeds 101Mi.
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      hpaMetrics:
                        description: Metrics are passed to the HorizontalPodAutoscaler.
                        items:
                          description: |-
                            MetricSpec specifies how to scale based on a single metric
                            (only `type` and one other matching field should be set at once).
                          properties:
                            containerResource:
                              description: |-
                                containerResource refers to a resource metric (such as those specified in
                                requests and limits) known to Kubernetes describing a single container in
                                each pod of the current scale target (e.g. CPU or memory). Such metrics are
                                built in to Kubernetes, and have special scaling options on top of those
                                available to normal per-pod metrics using the "pods" source.
                              properties:
                                container:
                                  description: container is the name of the container
                                    in the pods of the scaling target
                                  type: string
                                name:
                                  description: name is the name of the resource in
                                    question.
                                  type: string
                                target:
                                  description: target specifies the target value for
                                    the given metric
                                  properties:
                                    averageUtilization:
                                      description: |-
                                        averageUtilization is the target value of the average of the
                                        resource metric across all relevant pods, represented as a percentage of
                                        the requested value of the resource for the pods.
                                        Currently only valid for Resource metric source type
                                      format: int32
                                      type: integer
                                    averageValue:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        averageValue is the target value of the average of the
                                        metric across all relevant pods (as a quantity)
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    type:
                                      description: type represents whether the metric
                                        type is Utilization, Value, or AverageValue
                                      type: string
                                    value:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: value is the target value of the
                                        metric (as a quantity).
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - type
                                  type: object
                              required:
                              - container
                              - name
                              - target
                              type: object
                            external:
                              description: |-
                                external refers to a global metric that is not associated
                                with any Kubernetes object. It allows autoscaling based on information
                                coming from components running outside of cluster
                                (for example length of queue in cloud messaging service, or
                                QPS from loadbalancer running outside of cluster).
                              properties:
                                metric:
                                  description: metric identifies the target metric
                                    by name and selector
                                  properties:
                                    name:
                                      description: name is the name of the given metric
                                      type: string
                                    selector:
                                      description: |-
                                        selector is the string-encoded form of a standard kubernetes label selector for the given metric
                                        When set, it is passed as an additional parameter to the metrics server for more specific metrics scoping.
                                        When unset, just the metricName will be used to gather metrics.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  required:
                                  - name
                                  type: object
                                target:
                                  description: target specifies the target value for
                                    the given metric
                                  properties:
                                    averageUtilization:
                                      description: |-
                                        averageUtilization is the target value of the average of the
                                        resource metric across all relevant pods, represented as a percentage of
                                        the requested value of the resource for the pods.
                                        Currently only valid for Resource metric source type
                                      format: int32
                                      type: integer
                                    averageValue:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        averageValue is the target value of the average of the
                                        metric across all relevant pods (as a quantity)
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    type:
                                      description: type represents whether the metric
                                        type is Utilization, Value, or AverageValue
                                      type: string
                                    value:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: value is the target value of the
                                        metric (as a quantity).
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - type
                                  type: object
                              required:
                              - metric
                              - target
                              type: object
                            object:
                              description: |-
                                object refers to a metric describing a single kubernetes object
                                (for example, hits-per-second on an Ingress object).
                              properties:
                                describedObject:
                                  description: describedObject specifies the descriptions
                                    of a object,such as kind,name apiVersion
                                  properties:
                                    apiVersion:
                                      description: apiVersion is the API version of
                                        the referent
                                      type: string
                                    kind:
                                      description: 'kind is the kind of the referent;
                                        More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
                                      type: string
                                    name:
                                      description: 'name is the name of the referent;
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names'
                                      type: string
                                  required:
                                  - kind
                                  - name
                                  type: object
                                metric:
                                  description: metric identifies the target metric
                                    by name and selector
                                  properties:
                                    name:
                                      description: name is the name of the given metric
                                      type: string
                                    selector:
                                      description: |-
                                        selector is the string-encoded form of a standard kubernetes label selector for the given metric
                                        When set, it is passed as an additional parameter to the metrics server for more specific metrics scoping.
                                        When unset, just the metricName will be used to gather metrics.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  required:
                                  - name
                                  type: object
                                target:
                                  description: target specifies the target value for
                                    the given metric
                                  properties:
                                    averageUtilization:
                                      description: |-
                                        averageUtilization is the target value of the average of the
                                        resource metric across all relevant pods, represented as a percentage of
                                        the requested value of the resource for the pods.
                                        Currently only valid for Resource metric source type
                                      format: int32
                                      type: integer
                                    averageValue:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        averageValue is the target value of the average of the
                                        metric across all relevant pods (as a quantity)
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    type:
                                      description: type represents whether the metric
                                        type is Utilization, Value, or AverageValue
                                      type: string
                                    value:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: value is the target value of the
                                        metric (as a quantity).
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - type
                                  type: object
                              required:
                              - describedObject
                              - metric
                              - target
                              type: object
                            pods:
                              description: |-
                                pods refers to a metric describing each pod in the current scale target
                                (for example, transactions-processed-per-second).  The values will be
                                averaged together before being compared to the target value.
                              properties:
                                metric:
                                  description: metric identifies the target metric
                                    by name and selector
                                  properties:
                                    name:
                                      description: name is the name of the given metric
                                      type: string
                                    selector:
                                      description: |-
                                        selector is the string-encoded form of a standard kubernetes label selector for the given metric
                                        When set, it is passed as an additional parameter to the metrics server for more specific metrics scoping.
                                        When unset, just the metricName will be used to gather metrics.
                                      properties:
                                        matchExpressions:
                                          description: matchExpressions is a list
                                            of label selector requirements. The requirements
                                            are ANDed.
                                          items:
                                            description: |-
                                              A label selector requirement is a selector that contains values, a key, and an operator that
                                              relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key
                                                  that the selector applies to.
                                                type: string
                                              operator:
                                                description: |-
                                                  operator represents a key's relationship to a set of values.
                                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: |-
                                                  values is an array of string values. If the operator is In or NotIn,
                                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                                  the values array must be empty. This array is replaced during a strategic
                                                  merge patch.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: |-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  required:
                                  - name
                                  type: object
                                target:
                                  description: target specifies the target value for
                                    the given metric
                                  properties:
                                    averageUtilization:
                                      description: |-
                                        averageUtilization is the target value of the average of the
                                        resource metric across all relevant pods, represented as a percentage of
                                        the requested value of the resource for the pods.
                                        Currently only valid for Resource metric source type
                                      format: int32
                                      type: integer
                                    averageValue:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        averageValue is the target value of the average of the
                                        metric across all relevant pods (as a quantity)
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    type:
                                      description: type represents whether the metric
                                        type is Utilization, Value, or AverageValue
                                      type: string
                                    value:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: value is the target value of the
                                        metric (as a quantity).
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - type
                                  type: object
                              required:
                              - metric
                              - target
                              type: object
                            resource:
                              description: |-
                                resource refers to a resource metric (such as those specified in
                                requests and limits) known to Kubernetes describing each pod in the
                                current scale target (e.g. CPU or memory). Such metrics are built in to
                                Kubernetes, and have special scaling options on top of those available
                                to normal per-pod metrics using the "pods" source.
                              properties:
                                name:
                                  description: name is the name of the resource in
                                    question.
                                  type: string
                                target:
                                  description: target specifies the target value for
                                    the given metric
                                  properties:
                                    averageUtilization:
                                      description: |-
                                        averageUtilization is the target value of the average of the
                                        resource metric across all relevant pods, represented as a percentage of
                                        the requested value of the resource for the pods.
                                        Currently only valid for Resource metric source type
                                      format: int32
                                      type: integer
                                    averageValue:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        averageValue is the target value of the average of the
                                        metric across all relevant pods (as a quantity)
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    type:
                                      description: type represents whether the metric
                                        type is Utilization, Value, or AverageValue
                                      type: string
                                    value:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: value is the target value of the
                                        metric (as a quantity).
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - type
                                  type: object
                              required:
                              - name
                              - target
                              type: object
                            type:
                              description: |-
                                type is the type of metric source.  It should be one of "ContainerResource", "External",
                                "Object", "Pods" or "Resource", each mapping to a matching field in the object.
                              type: string
                          required:
                          - type
                          type: object
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: MinScale must be 0 or more, and MaxScale at least 1
                        and at least MinScale
                      rule: '!(self.?ExecutorType.orValue(''-'') in [''newdeploy'',
                        ''container'']) || (self.?MinScale.orValue(0) >= 0 && self.?MaxScale.orValue(0)
                        > 0 && self.?MaxScale.orValue(0) >= self.?MinScale.orValue(0))'
                    - message: TargetCPUPercent must be from 0 to 100
                      rule: '!(self.?ExecutorType.orValue(''-'') in [''newdeploy'',
                        ''container'']) || (self.?TargetCPUPercent.orValue(0) >= 0
                        && self.?TargetCPUPercent.orValue(0) <= 100)'
                  StrategyType:
                    description: StrategyType has no effect.
                    enum:
                    - ""
                    - execution
                    type: string
                type: object
              command:
                description: Command makes the function a program. It is a line for
                  the shell, which must listen for HTTP on $PORT.
                maxLength: 4096
                type: string
              concurrency:
                description: Concurrency is the most instances that poolmgr runs.
                  0 means 500.
                format: int32
                minimum: 0
                type: integer
              configmaps:
                description: ConfigMaps appear under /configs/<namespace>/<name>/.
                items:
                  description: DataReference names a Secret or a ConfigMap in the
                    function's namespace.
                  properties:
                    mountPath:
                      description: MountPath is the directory below /secrets or /configs,
                        in place of <namespace>/<name>.
                      maxLength: 253
                      pattern: ^(\.?[\w-][\w.-]*/?)*$
                      type: string
                    name:
                      description: Name is the object's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace is the function's own.
                      type: string
                  required:
                  - name
                  type: object
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              detection:
                description: Detection is written by each deploy, for the next one.
                properties:
                  command:
                    description: Command is the one that the rule gave.
                    maxLength: 4096
                    type: string
                  entrypoint:
                    description: Entrypoint is the one that the deploy was given for
                      a directory.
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
                    description: SiteDir is the directory that the deploy was told
                      has the site.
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
              env:
                description: Env are the function's own variables. They come before
                  EnvFrom and the environment's.
                items:
                  description: EnvVar is one variable of a function.
                  properties:
                    name:
                      description: Name is the variable's.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                      type: string
                      x-kubernetes-validations:
                      - message: this name is reserved; choose another
                        rule: '!self.matches(''^((FISSION|TENON)_.*|RESOURCE_VERSION_COUNT|(?i:(HTTPS?|NO)_PROXY)|LD_PRELOAD|NODE_OPTIONS|PYTHONPATH|RUNTIME_PORT|USERFUNCVOL)$'')'
                    value:
                      description: Value may name an earlier variable as $(NAME).
                        $$ is a single $.
                      type: string
                    valueFrom:
                      description: ValueFrom takes the value from an object of the
                        function's namespace.
                      properties:
                        configMapKeyRef:
                          description: ConfigMapKeyRef is a key of a ConfigMap.
                          properties:
                            key:
                              description: |-
                                The key to select from the ConfigMap's Data field.
                                Keys in the BinaryData field are not currently propagated to container env vars.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key
                                must be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: SecretKeyRef is a key of a Secret.
                          properties:
                            key:
                              description: The key of the secret to select from.  Must
                                be a valid secret key.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must
                                be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                      x-kubernetes-validations:
                      - message: give one of secretKeyRef and configMapKeyRef
                        rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give value or valueFrom, not both
                    rule: '!has(self.valueFrom) || !has(self.value) || size(self.value)
                      == 0'
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              envFrom:
                description: EnvFrom makes a variable of each key. A later source
                  comes before an earlier one.
                items:
                  description: EnvFromSource represents the source of a set of ConfigMaps
                    or Secrets
                  properties:
                    configMapRef:
                      description: The ConfigMap to select from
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
                        optional:
                          description: Specify whether the ConfigMap must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                    prefix:
                      description: |-
                        Optional text to prepend to the name of each environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    secretRef:
                      description: The Secret to select from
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
                        optional:
                          description: Specify whether the Secret must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                  x-kubernetes-validations:
                  - message: give one of secretRef and configMapRef
                    rule: has(self.secretRef) != has(self.configMapRef)
                maxItems: 100
                type: array
              environment:
                description: Environment runs the code. It is empty for a container
                  function.
                properties:
                  name:
                    description: Name is the object's name.
                    maxLength: 63
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    type: string
                  namespace:
                    description: Namespace is the referring object's own, or empty.
                    type: string
                type: object
              functionTimeout:
                description: FunctionTimeout is the time allowed for one call, in
                  seconds. 0 means 60.
                format: int32
                minimum: 0
                type: integer
              idletimeout:
                description: |-
                  IdleTimeout is how long an unused instance is kept, in seconds: by
                  default 120, or 60 for a container function.
                format: int32
                minimum: 0
                type: integer
              invocation:
                description: Invocation says how async calls are retried, and who
                  is told of their end.
                properties:
                  maxAge:
                    description: 'MaxAge is how long after its acceptance a call is
                      given up: 6h by default.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration above 0 and at most 168h
                      rule: duration(self) > duration('0s') && duration(self) <= duration('168h')
                  onFailure:
                    description: OnFailure is told of each call that has become a
                      dead letter.
                    properties:
                      function:
                        description: Function gets it as an async call of its own.
                        properties:
                          alias:
                            description: Alias is a FunctionAlias of the function,
                              to call in its place.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                          functionweights:
                            additionalProperties:
                              type: integer
                            description: FunctionWeights gives each function its share
                              of the calls.
                            nullable: true
                            type: object
                          name:
                            description: Name is the function to call.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                          type:
                            description: Type is "name" for one function, or "function-weights"
                              (HTTPTrigger only) for several.
                            enum:
                            - name
                            - function-weights
                            type: string
                          version:
                            description: Version is a FunctionVersion of the function,
                              to call in its place.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                        required:
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: a reference of type name needs the function's name
                          rule: self.type != 'name' || (has(self.name) && size(self.name)
                            > 0)
                        - message: give an alias or a version, not both
                          rule: size(self.?alias.orValue("")) == 0 || size(self.?version.orValue(""))
                            == 0
                        - message: an alias or a version needs the type name
                          rule: self.type == 'name' || size(self.?alias.orValue(""))
                            + size(self.?version.orValue("")) == 0
                      topic:
                        description: Topic gets it as an event.
                        properties:
                          messageQueueType:
                            description: MessageQueueType is always statestore.
                            enum:
                            - statestore
                            type: string
                          topic:
                            description: Topic is its name.
                            pattern: ^[a-zA-Z0-9._-]{1,249}$
                            type: string
                        required:
                        - messageQueueType
                        - topic
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give one of function and topic
                      rule: has(self.topic) != has(self.function)
                    - message: a destination's function needs the type name
                      rule: '!has(self.function) || self.function.type == ''name'''
                  onSuccess:
                    description: OnSuccess is told of each call that has succeeded.
                    properties:
                      function:
                        description: Function gets it as an async call of its own.
                        properties:
                          alias:
                            description: Alias is a FunctionAlias of the function,
                              to call in its place.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                          functionweights:
                            additionalProperties:
                              type: integer
                            description: FunctionWeights gives each function its share
                              of the calls.
                            nullable: true
                            type: object
                          name:
                            description: Name is the function to call.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                          type:
                            description: Type is "name" for one function, or "function-weights"
                              (HTTPTrigger only) for several.
                            enum:
                            - name
                            - function-weights
                            type: string
                          version:
                            description: Version is a FunctionVersion of the function,
                              to call in its place.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                        required:
                        - type
                        type: object
                        x-kubernetes-validations:
                        - message: a reference of type name needs the function's name
                          rule: self.type != 'name' || (has(self.name) && size(self.name)
                            > 0)
                        - message: give an alias or a version, not both
                          rule: size(self.?alias.orValue("")) == 0 || size(self.?version.orValue(""))
                            == 0
                        - message: an alias or a version needs the type name
                          rule: self.type == 'name' || size(self.?alias.orValue(""))
                            + size(self.?version.orValue("")) == 0
                      topic:
                        description: Topic gets it as an event.
                        properties:
                          messageQueueType:
                            description: MessageQueueType is always statestore.
                            enum:
                            - statestore
                            type: string
                          topic:
                            description: Topic is its name.
                            pattern: ^[a-zA-Z0-9._-]{1,249}$
                            type: string
                        required:
                        - messageQueueType
                        - topic
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give one of function and topic
                      rule: has(self.topic) != has(self.function)
                    - message: a destination's function needs the type name
                      rule: '!has(self.function) || self.function.type == ''name'''
                  retry:
                    description: Retry says how often, and when, a call is tried.
                    properties:
                      backoffBase:
                        description: 'BackoffBase is the pause after the first attempt,
                          and doubles after each other: 1s by default.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration such as 500ms or 1m
                          rule: duration(self) >= duration('0s')
                      backoffCap:
                        description: 'BackoffCap is the longest pause: 5m by default.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration such as 500ms or 1m
                          rule: duration(self) >= duration('0s')
                      jitter:
                        description: Jitter makes each pause a random part of its
                          length. It is on by default.
                        type: boolean
                      maxAttempts:
                        description: 'MaxAttempts includes the first: 3 by default.'
                        format: int32
                        maximum: 20
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: backoffCap must be at least backoffBase
                      rule: '!has(self.backoffBase) || !has(self.backoffCap) || duration(self.backoffCap)
                        == duration(''0s'') || duration(self.backoffCap) >= duration(self.backoffBase)'
                type: object
              onceOnly:
                description: OnceOnly gives every call a new instance.
                type: boolean
              package:
                description: Package holds the code.
                properties:
                  functionName:
                    description: FunctionName is the entry point, in the runtime's
                      own notation.
                    type: string
                  packageref:
                    description: PackageRef names the package.
                    properties:
                      name:
                        description: Name is the object's name.
                        maxLength: 63
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                        type: string
                      namespace:
                        description: Namespace is the referring object's own, or empty.
                        type: string
                      resourceversion:
                        description: |-
                          ResourceVersion replaces the instances when it changes. If it is the name of one
                          of the function's versions, the function runs that version's code; see AnnotationMirrors.
                        type: string
                    type: object
                type: object
              podspec:
                description: 'PodSpec is the pod of a container function: one container
                  with one port.'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              provisionedConcurrency:
                description: ProvisionedConcurrency keeps instances of a poolmgr function
                  loaded, called or not.
                properties:
                  target:
                    description: Target is the number while no window is open.
                    format: int32
                    minimum: 1
                    type: integer
                  windows:
                    description: Windows replace Target, with the largest of those
                      that are open.
                    items:
                      description: ProvisionedWindow is a time that comes again and
                        again.
                      properties:
                        duration:
                          description: Duration is how long it stays open, such as
                            90m.
                          pattern: ^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$
                          type: string
                        name:
                          description: Name tells it from the others.
                          maxLength: 63
                          minLength: 1
                          type: string
                        start:
                          description: Start is a schedule, as a TimeTrigger has.
                          minLength: 1
                          type: string
                        target:
                          description: Target is the number while it is open.
                          format: int32
                          minimum: 0
                          type: integer
                      required:
                      - duration
                      - name
                      - start
                      - target
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - target
                type: object
              releaseCommand:
                description: ReleaseCommand runs once for each release of new code,
                  before that takes calls.
                maxLength: 4096
                type: string
              requestsPerPod:
                description: RequestsPerPod is the most calls in one poolmgr instance
                  at a time. 0 means 1, or for an app until it is busy.
                format: int32
                minimum: 0
                type: integer
              resources:
                description: Resources replace the environment's. With limits of its
                  own, a poolmgr function takes no warm instance.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              retainPods:
                description: RetainPods is the number of poolmgr instances that outlast
                  IdleTimeout.
                format: int32
                minimum: 0
                type: integer
              secrets:
                description: Secrets appear under /secrets/<namespace>/<name>/.
                items:
                  description: DataReference names a Secret or a ConfigMap in the
                    function's namespace.
                  properties:
                    mountPath:
                      description: MountPath is the directory below /secrets or /configs,
                        in place of <namespace>/<name>.
                      maxLength: 253
                      pattern: ^(\.?[\w-][\w.-]*/?)*$
                      type: string
                    name:
                      description: Name is the object's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace is the function's own.
                      type: string
                  required:
                  - name
                  type: object
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              state:
                description: State gives it keys and values, at TENON_URL. An empty
                  object is enough.
                properties:
                  backend:
                    description: Backend has no effect.
                    type: string
                  defaultTTL:
                    description: DefaultTTL is how long a key lasts if its write does
                      not say. Without one, it stays.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration such as 90s or 24h
                      rule: duration(self) >= duration('0s')
                  keyspace:
                    description: Keyspace is by default the function's name.
                    maxLength: 63
                    pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                    type: string
                  maxKeys:
                    description: MaxKeys is the most keys, within the tenant's limit.
                      0 means 10000.
                    format: int64
                    minimum: 0
                    type: integer
                  maxValueBytes:
                    description: MaxValueBytes is the size of the largest value. 0
                      means 262144, and it can be 1048576 at most.
                    format: int64
                    minimum: 0
                    type: integer
                  sticky:
                    description: Sticky sends calls with the same value to the same
                      instance, while that has room.
                    properties:
                      name:
                        description: Name is the header's or the parameter's.
                        minLength: 1
                        type: string
                      source:
                        description: Source is the part of the request.
                        enum:
                        - header
                        - queryparam
                        type: string
                    required:
                    - name
                    - source
                    type: object
                type: object
              streaming:
                description: Streaming lets replies stay open past FunctionTimeout.
                properties:
                  idleTimeoutSeconds:
                    description: IdleTimeoutSeconds ends a stream that carries nothing
                      for this long. 0 means 60.
                    format: int32
                    minimum: 0
                    type: integer
                  maxDurationSeconds:
                    description: MaxDurationSeconds ends a stream at this age. 0 means
                      never.
                    format: int32
                    minimum: 0
                    type: integer
                  protocol:
                    default: auto
                    description: Protocol is the kind of stream.
                    enum:
                    - auto
                    - sse
                    - chunked
                    - websocket
                    type: string
                type: object
              style:
                description: |-
                  Style says how the code is called. If it is empty, Tenon's runtimes recognise
                  an app by what the code exports, and take all else for a handler of Fission's.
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
              tool:
                description: Tool offers the function over MCP.
                properties:
                  description:
                    description: Description says what the tool does.
                    type: string
                  inputSchema:
                    description: InputSchema is the JSON Schema of the tool's input.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  toolName:
                    description: ToolName is the name it is listed under.
                    pattern: ^[a-zA-Z0-9_-]{0,64}$
                    type: string
                type: object
              versioning:
                description: Versioning has versions published, and old ones deleted.
                properties:
                  mode:
                    default: auto
                    description: Mode is auto for a version after each change, or
                      manual.
                    enum:
                    - auto
                    - manual
                    type: string
                  retain:
                    description: Retain is how many of the newest are kept, beside
                      those in use. 0 means 10.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
              volume:
                description: |-
                  Volume is a directory whose files are kept for good: one of the code's, "." for all of the code, or an absolute path.
                  A function with a volume has one instance at a time. The volume has the function's name, and outlives it.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: volume must have no .. in it
                  rule: '!self.matches(''(^|/)[.][.](/|$)'')'
              workingDir:
                description: WorkingDir is the directory of the package in which the
                  code runs. By default it is the package's top.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: workingDir must be relative and have no .. in it
                  rule: '!self.matches(''^/|(^|/)[.][.](/|$)'')'
            required:
            - InvokeStrategy
            - environment
            - package
            type: object
            x-kubernetes-validations:
            - fieldPath: .state.maxValueBytes
              message: a value can have 1048576 bytes (1 MiB) at most; give that or
                less
              optionalOldSelf: true
              rule: self.?state.?maxValueBytes.orValue(0) <= 1048576 || oldSelf.?state.?maxValueBytes.orValue(0)
                == self.state.maxValueBytes
            - message: a container function needs a podspec
              rule: self.InvokeStrategy.?ExecutionStrategy.?ExecutorType.orValue('-')
                != 'container' || has(self.podspec)
            - message: provisionedConcurrency is for poolmgr; set MinScale instead
              rule: '!has(self.provisionedConcurrency) || !(self.InvokeStrategy.?ExecutionStrategy.?ExecutorType.orValue(''-'')
                in [''newdeploy'', ''container''])'
          status:
            description: Status is what Tenon last found out about an object.
            properties:
              conditions:
                description: Conditions say whether the object works, and if not,
                  why.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastSequence:
                description: LastSequence is the highest that any version has had,
                  so that no number is used again.
                format: int64
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              provisionedReady:
                description: ProvisionedReady counts the provisioned instances that
                  are loaded.
                format: int32
                type: integer
              provisionedSpecTarget:
                description: ProvisionedSpecTarget is the target outside the windows.
                format: int32
                type: integer
              provisionedTarget:
                description: ProvisionedTarget is how many there should be now.
                format: int32
                type: integer
              tried:
                description: Tried is a digest of the code and settings that the conditions
                  Loaded and OutOfMemory are about.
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
