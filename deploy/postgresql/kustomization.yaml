# Turns a controller's install into three replicas. The Secret tiphys-log holds the database's URL, under `url`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
components:
  - ../no-server  # It needs a role of its own, and ../server-on-postgresql adds it again.
patches:
  - path: deployment.yaml
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: tiphys}
  - target: {kind: Role, name: tiphys-own-namespace}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, delete]}}
