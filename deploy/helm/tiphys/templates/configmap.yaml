{{- with .Values.configMap.data }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Values.configMap.name | default "workflow-controller-configmap" | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{ include "tiphys.label" $ }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
