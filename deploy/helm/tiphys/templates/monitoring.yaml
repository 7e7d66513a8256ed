{{- if and .Values.monitoring.enabled (not .Values.recordOnly) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{ include "tiphys.label" . }}
  endpoints:
    - port: metrics
      interval: 30s
      honorLabels: true  # Or each workflow's `namespace` would give way to the controller's.
      scheme: {{ .Values.monitoring.scheme }}
      tlsConfig: {insecureSkipVerify: true}  # The certificate is self-signed, and new at each start.
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "https://localhost:8443" (include "tiphys.server.url" .) | trim | nindent 2 }}
{{- end }}
