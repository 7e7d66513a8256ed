# Written by `make manifests` from the Helm chart. Change the chart instead.
---
apiVersion: v1
kind: ServiceAccount  # It has no rights. It keeps the server from whatever is granted to the namespace's default account.
metadata:
  name: tiphys-server
  labels:
    app.kubernetes.io/name: tiphys
    app.kubernetes.io/component: server
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiphys-server
  labels:
    app.kubernetes.io/name: tiphys
    app.kubernetes.io/component: server
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tiphys-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tiphys-server
    spec:
      serviceAccountName: tiphys-server
      automountServiceAccountToken: false
      enableServiceLinks: false  # The Services would otherwise add variables that start with TIPHYS_.
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true  # The image names the user, unless the cluster chooses one.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tiphys-server
          image: "tiphys:0.1.0"
          args:
            - serve
            - --log-format=json
            - --port=8443
            - --tls-cert-file=/etc/tiphys/tls/tls.crt
            - --tls-key-file=/etc/tiphys/tls/tls.key
          env:
            - name: TIPHYS_LOG
              valueFrom:
                secretKeyRef: {name: "tiphys-log-reader", key: url}
          ports:
            - {name: tiphys-server, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: tiphys-server, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: tiphys-server, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: tiphys-server, scheme: HTTPS}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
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
            # Kubernetes gives no token to a container that has a mount of its own at this path.
            - {name: tiphys-server-cluster-ca, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: tiphys-server-tls, mountPath: /etc/tiphys/tls, readOnly: true}
            - {name: tiphys-server-scratch, mountPath: /tmp}
      volumes:
        - name: tiphys-server-cluster-ca
          configMap: {name: kube-root-ca.crt}
        - name: tiphys-server-tls
          secret:
            secretName: tiphys-server-tls
        - name: tiphys-server-scratch
          emptyDir: {medium: Memory, sizeLimit: 128Mi}  # In memory a write past the limit fails. On disk it would evict the pod.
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
  selector:
    app.kubernetes.io/name: tiphys-server
  ports:
    - {name: https, appProtocol: https, port: 8443, targetPort: tiphys-server}
