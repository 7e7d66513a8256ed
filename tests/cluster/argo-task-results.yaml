# Where Argo's executor leaves a pod's outputs. Tiphys reads it only for pods that it adopts.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workflowtaskresults.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: WorkflowTaskResult, plural: workflowtaskresults}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
