{{- if not .Values.recordOnly }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
spec:
  publishNotReadyAddresses: true  # Its metrics matter most when it is not ready.
  selector:
    {{ include "tiphys.label" . }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
