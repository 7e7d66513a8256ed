{{- if eq (include "tiphys.server.placement" .) "deployment" }}
apiVersion: v1
kind: ServiceAccount  # It has no rights. It keeps the server from whatever is granted to the namespace's default account.
metadata:
  {{- include "tiphys.server.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tiphys.server.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.server.replicas }}
  selector:
    matchLabels:
      {{ include "tiphys.server.podLabel" . }}
  template:
    metadata:
      labels:
        {{ include "tiphys.server.podLabel" . }}
        {{- with omit (.Values.server.podLabels | default dict) "app.kubernetes.io/name" }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.server.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tiphys.server.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false  # The Services would otherwise add variables that start with TIPHYS_.
      {{- range $field := list "nodeSelector" "tolerations" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- /* The controller's rules about other pods are not meant for this one. */}}
      {{- with pick .Values.affinity "nodeAffinity" }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "tiphys.podSecurityContext" . | nindent 6 }}
      containers:
        {{- include "tiphys.server.container" . | nindent 8 }}
      volumes:
        {{- include "tiphys.server.volumes" . | nindent 8 }}
{{- end }}
