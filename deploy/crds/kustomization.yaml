# Argo's kinds under Argo's names, so that its CLI and UI work unchanged. `make manifests` copies them from the chart.
#
# `spec` and `status` have no schema: the controller validates a workflow, and says what is wrong in its status.
# There is no status subresource, because `argo resume` and `argo retry` write `status` with an ordinary update.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workflows.yaml
  - workflowtemplates.yaml
  - clusterworkflowtemplates.yaml
  - cronworkflows.yaml
  - workflowtaskresults.yaml
  - workfloweventbindings.yaml
