{{- /* deploy/certificate.sh makes the same for Kustomize. The authority's key is not kept, so it can sign nothing else. */}}
{{- if and (include "tiphys.server.placement" .) .Values.server.tls.enabled (not .Values.server.tls.secretName) }}
{{- $service := printf "%s.%s.svc" (include "tiphys.server.name" .) .Release.Namespace }}
{{- $hosts := list "localhost" "127.0.0.1" $service (printf "%s.cluster.local" $service) (include "tiphys.server.host" .) | uniq }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "tiphys.server.tlsSecret" .) }}
{{- $data := get $existing "data" }}
{{- /* People have saved the authority, so an upgrade keeps it unless the hosts have changed. */}}
{{- if ne (dig "metadata" "annotations" "tiphys.dev/hosts" "" $existing) (join "," $hosts) }}
{{- $addresses := list }}
{{- $names := list }}
{{- range $hosts }}
{{- if regexMatch "^[0-9.]+$" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- $authority := genCA "tiphys-server-ca" 3650 }}
{{- $certificate := genSignedCert "tiphys-server" $addresses $names 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "tiphys.server.tlsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{ include "tiphys.label" . }}
    app.kubernetes.io/component: server
  annotations:
    tiphys.dev/hosts: {{ join "," $hosts | quote }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
