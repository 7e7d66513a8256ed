{{- if and (include "tiphys.server.placement" .) .Values.server.ingress.enabled }}
{{- $server := .Values.server }}
{{- if not (hasPrefix "https://" ($server.url | default "")) }}
{{- fail "server.ingress needs a server.url that starts with https://" }}
{{- end }}
{{- $annotations := deepCopy ($server.ingress.annotations | default dict) }}
{{- if $server.tls.enabled }}
{{- $_ := merge $annotations (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tiphys.server.metadata" . | nindent 2 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $server.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ include "tiphys.server.host" . | quote }}]
      {{- with $server.ingress.tlsSecret | default (ternary (include "tiphys.server.tlsSecret" .) "" $server.tls.enabled) }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ include "tiphys.server.host" . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "tiphys.server.name" . }}
                port: {number: 8443}
{{- end }}
