# OpenShift chooses each pod's fsGroup itself. Name this under `components:`, beside a base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: "app.kubernetes.io/name in (tiphys, tiphys-recorder)"}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/fsGroup}
