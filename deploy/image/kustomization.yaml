# Makes an overlay's `images` change the executor's image along with the controller's.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - fields.yaml
