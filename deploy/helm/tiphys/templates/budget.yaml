{{- if include "tiphys.replicated" . }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # Or a database that is down would block every drain.
  selector:
    matchLabels:
      {{ include "tiphys.label" . }}
{{- end }}
