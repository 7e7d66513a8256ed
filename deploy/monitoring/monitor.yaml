apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tiphys
  labels: {app.kubernetes.io/name: tiphys}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tiphys}
  endpoints:
    - port: metrics
      interval: 30s
      honorLabels: true  # Or each workflow's `namespace` would give way to the controller's.
      scheme: https  # With `metricsConfig: {secure: false}`, patch it to http.
      tlsConfig: {insecureSkipVerify: true}  # The certificate is self-signed, and new at each start.
