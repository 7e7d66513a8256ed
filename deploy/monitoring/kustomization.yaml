# For clusters with the Prometheus Operator. Name it under `components:`, beside a base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - manifests.yaml
