# Hands the running Workflows back to Argo's controller. Name it last under `components:`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: tiphys}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/name, value: tiphys}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --hand-back}
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: replace, path: /spec/strategy, value: {type: Recreate}}
  - target: {kind: "(Cluster)?Role", name: tiphys}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}}
