apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiphys
spec:
  replicas: 1
  strategy:
    type: Recreate  # The log has one writer.
  template:
    metadata:
      annotations:
        tiphys.dev/executor-image: tiphys
    spec:
      serviceAccountName: tiphys
      enableServiceLinks: false  # The Service would otherwise add variables that start with TIPHYS_.
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tiphys
          image: tiphys
          args:
            - controller
            - --executor-image=$(EXECUTOR_IMAGE)
            - --log-format=json
            - --max-log-size=8Gi  # Change it along with the volume.
          env:
            - name: TIPHYS_LOG  # A variable, so that commands run with `kubectl exec` find the log too.
              value: /var/lib/tiphys/tiphys.db
            - name: TIPHYS_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            - name: EXECUTOR_IMAGE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['tiphys.dev/executor-image']
          ports:
            - {name: metrics, containerPort: 9090}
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
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: log, mountPath: /var/lib/tiphys}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: log
          persistentVolumeClaim:
            claimName: tiphys
        - name: scratch
          emptyDir: {}
