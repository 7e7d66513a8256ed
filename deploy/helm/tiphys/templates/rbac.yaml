{{- if and .Values.managedNamespace (not .Values.singleNamespace) }}
{{- fail "managedNamespace needs singleNamespace" }}
{{- end }}
{{- $watched := ternary (.Values.managedNamespace | default .Release.Namespace) "" .Values.singleNamespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{ include "tiphys.role" (dict "root" . "suffix" "" "namespace" $watched "rules" "tiphys.rules") }}
{{- if not .Values.recordOnly }}
---
{{ include "tiphys.role" (dict "root" . "suffix" "-own-namespace" "namespace" .Release.Namespace "rules" "tiphys.ownRules") }}
{{- end }}
{{- if and .Values.singleNamespace .Values.clusterTemplates }}
---
{{ include "tiphys.role" (dict "root" . "suffix" (printf "-templates-%s" .Release.Namespace) "namespace" "" "rules" "tiphys.templateRules") }}
{{- end }}
