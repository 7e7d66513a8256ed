# Runs the Workflows of every namespace. In Argo's namespace it finds Argo's ConfigMap, and shares Argo's Lease.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
labels:
  - pairs: {app.kubernetes.io/name: tiphys}
    includeSelectors: true
resources:
  - ../workload
  - rights.yaml
  - service.yaml
