{{/* A recorder's names differ, so that a controller can follow it. */}}
{{- define "tiphys.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tiphys" .Release.Name) (contains "tiphys" .Release.Name) -}}
{{- $name = $name | trunc 40 | trimSuffix "-" -}}
{{- $name }}{{ if and .Values.recordOnly (not (hasSuffix "-recorder" $name)) }}-recorder{{ end -}}
{{- end -}}

{{- define "tiphys.label" -}}
app.kubernetes.io/name: {{ include "tiphys.name" . }}
{{- end -}}

{{- define "tiphys.metadata" -}}
name: {{ include "tiphys.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{ include "tiphys.label" . }}
{{- end -}}

{{- define "tiphys.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* Not empty if several pods may run at once. */}}
{{- define "tiphys.replicated" -}}
{{ if and .Values.log.postgresqlSecret (not .Values.recordOnly) (not .Values.handBack) }}true{{ end }}
{{- end -}}

{{- define "tiphys.podSecurityContext" -}}
{{- $openShift := toString .Values.openShift }}
{{- if eq $openShift "auto" }}
{{- $openShift = toString (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- end -}}
securityContext:
  runAsNonRoot: true  # The image names the user, unless the cluster chooses one.
  {{- if ne $openShift "true" }}
  fsGroup: 65532
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
{{- end -}}

{{- define "tiphys.containerSecurityContext" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* A role and its binding. With no `namespace` they are for the whole cluster. */}}
{{- define "tiphys.role" -}}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) -}}
{{- $name := printf "%s%s" (include "tiphys.name" .root) .suffix -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{ include "tiphys.label" .root }}
rules:
  {{- include .rules .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{ include "tiphys.label" .root }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name -}} }
subjects:
  - {kind: ServiceAccount, name: {{ include "tiphys.name" .root }}, namespace: {{ quote .root.Release.Namespace -}} }
{{- end -}}
