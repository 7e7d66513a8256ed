{{/* Why `server.enabled: auto` leaves the server out. Empty if it does not. */}}
{{- define "tiphys.server.obstacle" -}}
{{- if .Values.log.postgresqlSecret -}}
{{- if not .Values.server.postgresqlSecret -}}
it needs server.postgresqlSecret, with the URL of a role that can only read the log
{{- end -}}
{{- else -}}
{{- /* These give an identity through the pod's network, which all its containers share. */ -}}
{{- $annotations := merge (dict) .Values.serviceAccountAnnotations .Values.podAnnotations -}}
{{- $shared := pick $annotations "iam.gke.io/gcp-service-account" "iam.amazonaws.com/role" "azure.workload.identity/inject-proxy-sidecar" -}}
{{- with keys (merge $shared (pick .Values.podLabels "aadpodidbinding")) -}}
it would share the cloud identity that {{ sortAlpha . | first }} gives to the whole pod
{{- end -}}
{{- end -}}
{{- end -}}

{{/* `sidecar`, `deployment`, or empty for no server. Values that are reused from a release without one have no `server`. */}}
{{- define "tiphys.server.placement" -}}
{{- with .Values.server -}}
{{- $enabled := toString .enabled -}}
{{- $obstacle := include "tiphys.server.obstacle" $ -}}
{{- if and .postgresqlSecret (not $.Values.log.postgresqlSecret) -}}
{{- fail "server.postgresqlSecret needs log.postgresqlSecret" -}}
{{- else if and .postgresqlSecret (eq .postgresqlSecret $.Values.log.postgresqlSecret) -}}
{{- fail "server.postgresqlSecret must not be the controller's Secret, whose role can write the log" -}}
{{- else if and (eq $enabled "true") $.Values.log.postgresqlSecret $obstacle -}}
{{- fail (printf "server.enabled is true, but %s" $obstacle) -}}
{{- else if or (eq $enabled "true") (and (eq $enabled "auto") (not $obstacle)) -}}
{{- if $.Values.log.postgresqlSecret -}}
deployment
{{- else if has (int .port) (list 6060 (int $.Values.metricsPort)) -}}
{{- fail (printf "port %d is the controller's, so give server.port another" (int .port)) -}}
{{- else -}}
sidecar
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "tiphys.server.name" -}}
{{ include "tiphys.name" . }}-server
{{- end -}}

{{- define "tiphys.server.metadata" -}}
name: {{ include "tiphys.server.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{ include "tiphys.label" . }}
  app.kubernetes.io/component: server
{{- end -}}

{{/* Pods of its own have another name, or the controller's Deployment, Service and budget would select them. */}}
{{- define "tiphys.server.podLabel" -}}
app.kubernetes.io/name: {{ include (ternary "tiphys.server.name" "tiphys.name" (not (empty .Values.log.postgresqlSecret))) . }}
{{- end -}}

{{- define "tiphys.server.tlsSecret" -}}
{{ .Values.server.tls.secretName | default (printf "%s-tls" (include "tiphys.server.name" .)) }}
{{- end -}}

{{/* With no `server.url`, it is where `kubectl port-forward` puts the server. */}}
{{- define "tiphys.server.url" -}}
{{- $server := .Values.server | default (dict "tls" (dict "enabled" true)) -}}
{{ $server.url | default (printf "%s://localhost:8443" (ternary "https" "http" $server.tls.enabled)) | trimSuffix "/" }}
{{- end -}}

{{- define "tiphys.server.host" -}}
{{ (urlParse (include "tiphys.server.url" .)).hostname }}
{{- end -}}

{{/* For Argo's UI. In a link of a pod, `metadata` is the pod's. It fills in no variables for `workflow-list`. */}}
{{- define "tiphys.server.links" -}}
{{- $url := include "tiphys.server.url" . -}}
{{- $pod := "/runs/${metadata.namespace}/${workflow.metadata.name}?uid=${workflow.metadata.uid}&pod=${metadata.name}" -}}
- name: Explain in Tiphys
  scope: workflow
  url: {{ $url }}/runs/${metadata.namespace}/${metadata.name}?uid=${workflow.metadata.uid}
- name: Explain in Tiphys
  scope: pod
  url: {{ $url }}{{ $pod }}
- name: Explain in Tiphys
  scope: pod-logs
  url: {{ $url }}{{ $pod }}
- name: Failures in Tiphys
  scope: workflow-list
  url: {{ $url }}/causes
{{- end -}}
