apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tiphys
rules:
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tiphys
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tiphys}
subjects:
  - {kind: ServiceAccount, name: tiphys}
