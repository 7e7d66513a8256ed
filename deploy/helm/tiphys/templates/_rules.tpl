{{/* The RBAC tables in the docs say what each is for, and a test keeps them alike. */}}
{{- define "tiphys.rules" -}}
- {apiGroups: [""], resources: [events], verbs: [list, watch{{ if not .Values.recordOnly }}, create{{ end }}]}
{{- if not .Values.singleNamespace }}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}
{{- if .Values.recordOnly }}
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- else }}
{{- if not .Values.singleNamespace }}
- {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates], verbs: [get]}
- apiGroups: [policy.networking.k8s.io, cilium.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io, networking.k8s.aws]
  resources:
    - adminnetworkpolicies
    - baselineadminnetworkpolicies
    - clusternetworkpolicies
    - ciliumclusterwidenetworkpolicies
    - globalnetworkpolicies
  verbs: [list]
{{- end }}
- {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [argoproj.io], resources: [workflows/finalizers, cronworkflows/finalizers], verbs: [update]}
- {apiGroups: [argoproj.io], resources: [cronworkflows], verbs: [get, list, watch, patch]}
- {apiGroups: [argoproj.io], resources: [workflowtemplates, workflowtasksets], verbs: [get]}
- {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [get, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, delete]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
- {apiGroups: [networking.k8s.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io], resources: [networkpolicies], verbs: [list]}
- {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies], verbs: [list]}
- {apiGroups: [networking.k8s.aws], resources: [applicationnetworkpolicies], verbs: [list]}
- {apiGroups: [networking.gke.io], resources: [fqdnnetworkpolicies], verbs: [list]}
- {apiGroups: [k8s.ovn.org], resources: [egressfirewalls], verbs: [list]}
- {apiGroups: [network.openshift.io], resources: [egressnetworkpolicies], verbs: [list]}
{{- if .Values.handBack }}
- {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [create, patch]}
{{- end }}
{{- end }}
{{- end -}}

{{/* The Lease has no resourceNames, because its name follows the ConfigMap's instanceID. */}}
{{- define "tiphys.ownRules" -}}
- {apiGroups: [""], resources: [configmaps, pods], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- if .Values.log.postgresqlSecret }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, delete]}
{{- end }}
{{- with .Values.databaseSecrets }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end }}
{{- end -}}

{{- define "tiphys.templateRules" -}}
- {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates], verbs: [get]}
{{- end -}}
