# One step and one argument: tiphys run examples/hello.yaml -p name=Argo
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: hello-
spec:
  entrypoint: greet
  arguments:
    parameters:
      - {name: name, value: world}
  templates:
    - name: greet
      container:
        image: busybox
        command: [sh, -c, 'echo "Hello, $NAME"']
        env:
          - {name: NAME, value: "{{workflow.parameters.name}}"}
