apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronworkflows.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: CronWorkflow
    listKind: CronWorkflowList
    plural: cronworkflows
    singular: cronworkflow
    shortNames: [cwf, cronwf]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-map-type: atomic}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-map-type: atomic}
      additionalPrinterColumns:
        - {name: Schedules, type: string, jsonPath: .spec.schedules}
        - {name: Suspended, type: boolean, jsonPath: .spec.suspend}
        - {name: Last run, type: date, jsonPath: .status.lastScheduledTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
