{{/* The same container goes in the controller's pod or in one of its own. */}}
{{- define "tiphys.server.container" -}}
{{- $server := .Values.server -}}
{{- $sidecar := not .Values.log.postgresqlSecret -}}
- name: tiphys-server
  image: {{ include "tiphys.image" . | quote }}
  {{- with .Values.image.pullPolicy }}
  imagePullPolicy: {{ . }}
  {{- end }}
  {{- if $sidecar }}
  # A container that exits or fails a probe makes its whole pod unready. So this one has no probe, and restarts the server itself.
  command:
    - sh
    - -c
    - |
      trap 'exit 0' TERM
      while :; do
        tiphys "$@" & wait $!
        echo "The server exited with $?, and starts again in 10 seconds." >&2
        sleep 10 & wait $!
      done
    - sh
  {{- end }}
  args:
    - serve
    - --log-format=json
    - --port={{ $server.port }}
    {{- if $server.tls.enabled }}
    - --tls-cert-file=/etc/tiphys/tls/tls.crt
    - --tls-key-file=/etc/tiphys/tls/tls.key
    {{- else }}
    - --no-tls
    {{- end }}
    {{- with $server.extraArgs }}{{ toYaml . | nindent 4 }}{{ end }}
  env:
    - name: TIPHYS_LOG
      {{- if $sidecar }}
      value: /var/lib/tiphys/tiphys.db
      {{- else }}
      valueFrom:
        secretKeyRef: {name: {{ quote $server.postgresqlSecret }}, key: url}
      {{- end }}
    {{- with $server.extraEnv }}{{ toYaml . | nindent 4 }}{{ end }}
  ports:
    - {name: tiphys-server, containerPort: {{ $server.port -}} }
  {{- if not $sidecar }}
  {{- $check := printf "{path: /healthz, port: tiphys-server, scheme: %s}" (ternary "HTTPS" "HTTP" $server.tls.enabled) }}
  startupProbe:
    httpGet: {{ $check }}
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 60
  readinessProbe:
    httpGet: {{ $check }}
    periodSeconds: 5
    timeoutSeconds: 5
  livenessProbe:
    httpGet: {{ $check }}
    periodSeconds: 20
    timeoutSeconds: 10
    failureThreshold: 6
  {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{- toYaml $server.resources | nindent 4 }}
  {{- include "tiphys.containerSecurityContext" . | nindent 2 }}
  volumeMounts:
    {{- if $sidecar }}
    - {name: log, mountPath: /var/lib/tiphys, readOnly: true}
    {{- end }}
    # Kubernetes gives no token to a container that has a mount of its own at this path.
    - {name: tiphys-server-cluster-ca, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    {{- if $server.tls.enabled }}
    - {name: tiphys-server-tls, mountPath: /etc/tiphys/tls, readOnly: true}
    {{- end }}
    - {name: tiphys-server-scratch, mountPath: /tmp}
    {{- with $server.extraVolumeMounts }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end -}}

{{- define "tiphys.server.volumes" -}}
- name: tiphys-server-cluster-ca
  configMap: {name: kube-root-ca.crt}
{{- if .Values.server.tls.enabled }}
- name: tiphys-server-tls
  secret:
    secretName: {{ include "tiphys.server.tlsSecret" . }}
    {{- if not .Values.log.postgresqlSecret }}
    optional: true  # Or the controller could not start without it.
    {{- end }}
{{- end }}
- name: tiphys-server-scratch
  emptyDir: {medium: Memory, sizeLimit: 128Mi}  # In memory a write past the limit fails. On disk it would evict the pod.
{{- with .Values.server.extraVolumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}
