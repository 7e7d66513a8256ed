apiVersion: apps/v1
kind: Deployment
metadata:
  name: tiphys
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tiphys}
      containers:
        - name: tiphys
          env:
            - name: TIPHYS_LOG
              value: null
              valueFrom:
                secretKeyRef: {name: tiphys-log, key: url}
          volumeMounts:
            - {mountPath: /var/lib/tiphys, $patch: delete}
      volumes:
        - {name: log, $patch: delete}
