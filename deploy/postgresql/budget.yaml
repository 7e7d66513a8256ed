# Written by `make manifests` from the Helm chart. Change the chart instead.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tiphys
  labels:
    app.kubernetes.io/name: tiphys
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # Or a database that is down would block every drain.
  selector:
    matchLabels:
      app.kubernetes.io/name: tiphys
