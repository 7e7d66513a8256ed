{{- if and .Values.recordOnly .Values.handBack }}
{{- fail "handBack is for a controller, and cannot be set with recordOnly" }}
{{- end }}
{{- $replicated := include "tiphys.replicated" . }}
{{- $sidecar := eq (include "tiphys.server.placement" .) "sidecar" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tiphys.metadata" . | nindent 2 }}
spec:
  {{- if $replicated }}
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  replicas: 1
  strategy:
    type: Recreate  # The log has one writer.
  {{- end }}
  selector:
    matchLabels:
      {{ include "tiphys.label" . }}
  template:
    metadata:
      labels:
        {{ include "tiphys.label" . }}
        {{- with omit .Values.podLabels "app.kubernetes.io/name" }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if not .Values.recordOnly }}
      {{- $_ := set $annotations "tiphys.dev/executor-image" (include "tiphys.image" .) }}
      {{- end }}
      {{- $_ := merge $annotations (dict "kubectl.kubernetes.io/default-container" "tiphys") }}
      {{- if $sidecar }}
      {{- /* The webhooks of EKS and Azure would give the controller's cloud identity to every container. */}}
      {{- range $key, $separator := dict "eks.amazonaws.com/skip-containers" "," "azure.workload.identity/skip-containers" ";" }}
      {{- $_ := set $annotations $key (list (get $annotations $key) "tiphys-server" | compact | join $separator) }}
      {{- end }}
      {{- end }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "tiphys.name" . }}
      enableServiceLinks: false  # The Service would otherwise add variables that start with TIPHYS_.
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "imagePullSecrets" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if $replicated }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{ include "tiphys.label" . }}
      {{- end }}
      {{- include "tiphys.podSecurityContext" . | nindent 6 }}
      {{- with .Values.extraInitContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: tiphys
          image: {{ include "tiphys.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            {{- if .Values.recordOnly }}
            - record
            {{- else }}
            - controller
            - --executor-image=$(EXECUTOR_IMAGE)
            {{- end }}
            - --log-format=json
            - --max-log-size={{ .Values.log.maxSize }}
            {{- if .Values.singleNamespace }}
            - --namespaced
            {{- end }}
            {{- with .Values.managedNamespace }}
            - --managed-namespace={{ . }}
            {{- end }}
            {{- if and .Values.configMap.name (not .Values.recordOnly) }}
            - --configmap={{ .Values.configMap.name }}
            {{- end }}
            {{- if .Values.handBack }}
            - --hand-back
            {{- end }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: TIPHYS_LOG  # A variable, so that commands run with `kubectl exec` find the log too.
              {{- with .Values.log.postgresqlSecret }}
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: url}
              {{- else }}
              value: /var/lib/tiphys/tiphys.db
              {{- end }}
            - name: TIPHYS_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- if not .Values.recordOnly }}
            - name: EXECUTOR_IMAGE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['tiphys.dev/executor-image']
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- if not .Values.recordOnly }}
            - {name: metrics, containerPort: {{ .Values.metricsPort -}} }
            {{- end }}
            - {name: health, containerPort: 6060}
          startupProbe:
            httpGet: {path: /startupz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "tiphys.containerSecurityContext" . | nindent 10 }}
          volumeMounts:
            {{- if not .Values.log.postgresqlSecret }}
            - {name: log, mountPath: /var/lib/tiphys}
            {{- end }}
            - {name: scratch, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- with .Values.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- if $sidecar }}{{ include "tiphys.server.container" . | nindent 8 }}{{ end }}
      volumes:
        {{- if not .Values.log.postgresqlSecret }}
        - name: log
          persistentVolumeClaim:
            claimName: {{ include "tiphys.name" . }}
        {{- end }}
        - name: scratch
          emptyDir: {}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- if $sidecar }}{{ include "tiphys.server.volumes" . | nindent 8 }}{{ end }}
