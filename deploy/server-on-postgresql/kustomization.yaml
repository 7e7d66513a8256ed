# Runs the server beside replicas. The Secret tiphys-log-reader holds the URL of a role that can only read, under `url`.
# Name it under `components:`, after `postgresql` and before `openshift`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - manifests.yaml
