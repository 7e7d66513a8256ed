{{- with $placement := include "tiphys.server.placement" . }}
{{- $scheme := ternary "https" "http" $.Values.server.tls.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tiphys.server.metadata" $ | nindent 2 }}
  {{- with $.Values.server.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $.Values.server.service.type | default "ClusterIP" }}
  {{- if eq $placement "sidecar" }}
  publishNotReadyAddresses: true  # The pod's readiness is the controller's, and the log can be read without that.
  {{- end }}
  selector:
    {{ include "tiphys.server.podLabel" $ }}
  ports:
    - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: 8443, targetPort: tiphys-server}
{{- end }}
