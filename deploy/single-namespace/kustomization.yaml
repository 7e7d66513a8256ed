# Runs the Workflows of its own namespace, and has no rights outside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
resources:
  - manifests.yaml
components:
  - ../image
