apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/component: log  # Uninstalling spares it by this label.
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
