# The RBAC table in docs/reference/controller.md says what each is for, and a test keeps the two alike.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tiphys
rules:
  - {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - apiGroups: [policy.networking.k8s.io, cilium.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io, networking.k8s.aws]
    resources:
      - adminnetworkpolicies
      - baselineadminnetworkpolicies
      - clusternetworkpolicies
      - ciliumclusterwidenetworkpolicies
      - globalnetworkpolicies
    verbs: [list]
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [argoproj.io], resources: [workflows/finalizers, cronworkflows/finalizers], verbs: [update]}
  - {apiGroups: [argoproj.io], resources: [cronworkflows], verbs: [get, list, watch, patch]}
  - {apiGroups: [argoproj.io], resources: [workflowtemplates], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [networking.k8s.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io], resources: [networkpolicies], verbs: [list]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.k8s.aws], resources: [applicationnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.gke.io], resources: [fqdnnetworkpolicies], verbs: [list]}
  - {apiGroups: [k8s.ovn.org], resources: [egressfirewalls], verbs: [list]}
  - {apiGroups: [network.openshift.io], resources: [egressnetworkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tiphys
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tiphys}
subjects:
  - {kind: ServiceAccount, name: tiphys}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tiphys-own-namespace
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  # No resourceNames, because the Lease's name follows the ConfigMap's instanceID.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tiphys-own-namespace
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tiphys-own-namespace}
subjects:
  - {kind: ServiceAccount, name: tiphys}
