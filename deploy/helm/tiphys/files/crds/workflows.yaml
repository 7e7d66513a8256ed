apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflows.argoproj.io
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: Workflow
    listKind: WorkflowList
    plural: workflows
    singular: workflow
    shortNames: [wf]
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
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .status.startedAt}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Progress, type: string, jsonPath: .status.progress, priority: 1}
