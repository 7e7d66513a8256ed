# Records what Argo's controller does, and can change nothing. Its names differ, so a controller can follow it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argo
nameSuffix: -recorder
labels:
  - pairs: {app.kubernetes.io/name: tiphys-recorder}
    includeSelectors: true
resources:
  - ../workload
  - rights.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: tiphys}
      spec:
        template:
          metadata:
            annotations: {tiphys.dev/executor-image: null}
          spec:
            containers:
              - name: tiphys
                args: [record, --log-format=json, --max-log-size=8Gi]
                env:
                  - {name: EXECUTOR_IMAGE, $patch: delete}
                ports:
                  - {containerPort: 9090, $patch: delete}
