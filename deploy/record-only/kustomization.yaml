# Records what Argo's controller does, and can change nothing. Its names differ, so a controller can follow it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
resources:
  - manifests.yaml
