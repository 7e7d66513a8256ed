# Takes the server out of a controller's or a recorder's pod. Name it under `components:`, beside a base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: "app.kubernetes.io/name in (tiphys, tiphys-recorder)"}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          metadata:
            annotations:
              azure.workload.identity/skip-containers: null
              eks.amazonaws.com/skip-containers: null
          spec:
            containers:
              - {name: tiphys-server, $patch: delete}
            volumes:
              - {name: tiphys-server-cluster-ca, $patch: delete}
              - {name: tiphys-server-tls, $patch: delete}
              - {name: tiphys-server-scratch, $patch: delete}
  - target: {kind: Service, name: "tiphys(-recorder)?-server"}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata: {name: any}
