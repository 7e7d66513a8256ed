# Runs the Workflows of its own namespace, and has no rights outside it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
resources:
  - ../cluster-wide
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespaced}
  - target: {kind: ClusterRole}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
      - {op: test, path: /rules/0/resources, value: [clusterworkflowtemplates]}
      - {op: remove, path: /rules/0}
      - {op: test, path: /rules/0/resources, value: [namespaces]}
      - {op: remove, path: /rules/0}
      - {op: test, path: /rules/0/resources/0, value: adminnetworkpolicies}
      - {op: remove, path: /rules/0}
  - target: {kind: ClusterRoleBinding}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
