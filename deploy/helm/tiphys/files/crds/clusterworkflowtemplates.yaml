apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterworkflowtemplates.argoproj.io
spec:
  group: argoproj.io
  scope: Cluster
  names:
    kind: ClusterWorkflowTemplate
    listKind: ClusterWorkflowTemplateList
    plural: clusterworkflowtemplates
    singular: clusterworkflowtemplate
    shortNames: [clusterwftmpl, cwft]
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
      additionalPrinterColumns:
        - {name: Entrypoint, type: string, jsonPath: .spec.entrypoint}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
