# Written by `make manifests` from the Helm chart. Change the chart instead.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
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
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
rules:
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates], verbs: [get]}
  - apiGroups: [policy.networking.k8s.io, cilium.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io, networking.k8s.aws]
    resources:
      - adminnetworkpolicies
      - baselineadminnetworkpolicies
      - clusternetworkpolicies
      - ciliumclusterwidenetworkpolicies
      - globalnetworkpolicies
    verbs: [list]
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [argoproj.io], resources: [workflows/finalizers, cronworkflows/finalizers], verbs: [update]}
  - {apiGroups: [argoproj.io], resources: [cronworkflows], verbs: [get, list, watch, patch]}
  - {apiGroups: [argoproj.io], resources: [workflowtemplates, workflowtasksets], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [workflowtaskresults], verbs: [get, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [networking.k8s.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io], resources: [networkpolicies], verbs: [list]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.k8s.aws], resources: [applicationnetworkpolicies], verbs: [list]}
  - {apiGroups: [networking.gke.io], resources: [fqdnnetworkpolicies], verbs: [list]}
  - {apiGroups: [k8s.ovn.org], resources: [egressfirewalls], verbs: [list]}
  - {apiGroups: [network.openshift.io], resources: [egressnetworkpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tiphys}
subjects:
  - {kind: ServiceAccount, name: tiphys}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tiphys-own-namespace
  labels:
    app.kubernetes.io/name: tiphys
rules:
  - {apiGroups: [""], resources: [configmaps, pods], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tiphys-own-namespace
  labels:
    app.kubernetes.io/name: tiphys
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tiphys-own-namespace}
subjects:
  - {kind: ServiceAccount, name: tiphys}
---
apiVersion: v1
kind: Service
metadata:
  name: tiphys-server
  labels:
    app.kubernetes.io/name: tiphys
    app.kubernetes.io/component: server
spec:
  type: ClusterIP
  publishNotReadyAddresses: true  # The pod's readiness is the controller's, and the log can be read without that.
  selector:
    app.kubernetes.io/name: tiphys
  ports:
    - {name: https, appProtocol: https, port: 8443, targetPort: tiphys-server}
---
apiVersion: v1
kind: Service
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
spec:
  publishNotReadyAddresses: true  # Its metrics matter most when it is not ready.
  selector:
    app.kubernetes.io/name: tiphys
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
spec:
  replicas: 1
  strategy:
    type: Recreate  # The log has one writer.
  selector:
    matchLabels:
      app.kubernetes.io/name: tiphys
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tiphys
      annotations:
        azure.workload.identity/skip-containers: tiphys-server
        eks.amazonaws.com/skip-containers: tiphys-server
        kubectl.kubernetes.io/default-container: tiphys
        tiphys.dev/executor-image: tiphys:0.1.0
    spec:
      serviceAccountName: tiphys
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
            - controller
            - --executor-image=$(EXECUTOR_IMAGE)
            - --log-format=json
            - --max-log-size=8Gi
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
            claimName: tiphys
        - name: scratch
          emptyDir: {}
        - name: tiphys-server-cluster-ca
          configMap: {name: kube-root-ca.crt}
        - name: tiphys-server-tls
          secret:
            secretName: tiphys-server-tls
            optional: true  # Or the controller could not start without it.
        - name: tiphys-server-scratch
          emptyDir: {medium: Memory, sizeLimit: 128Mi}  # In memory a write past the limit fails. On disk it would evict the pod.
