{{- if not .Values.log.postgresqlSecret }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
    app.kubernetes.io/component: log
  annotations:
    helm.sh/resource-policy: keep  # The log outlives the release.
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.log.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.log.size }}
{{- end }}
