apiVersion: v1
kind: Service
metadata:
  name: tiphys
spec:
  publishNotReadyAddresses: true  # Its metrics matter most when it is not ready.
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
