# Written by `make manifests` from the Helm chart. Change the chart instead.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tiphys-recorder
  labels:
    app.kubernetes.io/name: tiphys-recorder
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tiphys-recorder
  labels:
    app.kubernetes.io/name: tiphys-recorder
    app.kubernetes.io/component: log
  annotations:
    helm.sh/resource-policy: keep  # The log outlives the release.
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: "10Gi"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tiphys-recorder
  labels:
    app.kubernetes.io/name: tiphys-recorder
rules:
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tiphys-recorder
  labels:
    app.kubernetes.io/name: tiphys-recorder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tiphys-recorder}
subjects:
  - {kind: ServiceAccount, name: tiphys-recorder}
---
apiVersion: v1
kind: Service
metadata:
  name: tiphys-recorder-server
  labels:
    app.kubernetes.io/name: tiphys-recorder
    app.kubernetes.io/component: server
spec:
  type: ClusterIP
  publishNotReadyAddresses: true  # The pod's readiness is the controller's, and the log can be read without that.
  selector:
    app.kubernetes.io/name: tiphys-recorder
  ports:
    - {name: https, appProtocol: https, port: 8443, targetPort: tiphys-server}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiphys-recorder
  labels:
    app.kubernetes.io/name: tiphys-recorder
spec:
  replicas: 1
  strategy:
    type: Recreate  # The log has one writer.
  selector:
    matchLabels:
      app.kubernetes.io/name: tiphys-recorder
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tiphys-recorder
      annotations:
        azure.workload.identity/skip-containers: tiphys-server
        eks.amazonaws.com/skip-containers: tiphys-server
        kubectl.kubernetes.io/default-container: tiphys
    spec:
      serviceAccountName: tiphys-recorder
      enableServiceLinks: false  # The Service would otherwise add variables that start with TIPHYS_.
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true  # The image names the user, unless the cluster chooses one.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tiphys
          image: "tiphys:0.1.0"
          args:
            - record
            - --log-format=json
            - --max-log-size=8Gi
          env:
            - name: TIPHYS_LOG  # A variable, so that commands run with `kubectl exec` find the log too.
              value: /var/lib/tiphys/tiphys.db
            - name: TIPHYS_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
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
            limits:
              memory: 4Gi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: log, mountPath: /var/lib/tiphys}
            - {name: scratch, mountPath: /tmp}
        - name: tiphys-server
          image: "tiphys:0.1.0"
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
          args:
            - serve
            - --log-format=json
            - --port=8443
            - --tls-cert-file=/etc/tiphys/tls/tls.crt
            - --tls-key-file=/etc/tiphys/tls/tls.key
          env:
            - name: TIPHYS_LOG
              value: /var/lib/tiphys/tiphys.db
          ports:
            - {name: tiphys-server, containerPort: 8443}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: "1"
              memory: 2560Mi
            requests:
              cpu: 25m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: log, mountPath: /var/lib/tiphys, readOnly: true}
            # Kubernetes gives no token to a container that has a mount of its own at this path.
            - {name: tiphys-server-cluster-ca, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: tiphys-server-tls, mountPath: /etc/tiphys/tls, readOnly: true}
            - {name: tiphys-server-scratch, mountPath: /tmp}
      volumes:
        - name: log
          persistentVolumeClaim:
            claimName: tiphys-recorder
        - name: scratch
          emptyDir: {}
        - name: tiphys-server-cluster-ca
          configMap: {name: kube-root-ca.crt}
        - name: tiphys-server-tls
          secret:
            secretName: tiphys-recorder-server-tls
            optional: true  # Or the controller could not start without it.
        - name: tiphys-server-scratch
          emptyDir: {medium: Memory, sizeLimit: 128Mi}  # In memory a write past the limit fails. On disk it would evict the pod.
