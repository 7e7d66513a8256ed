# The template's patch goes over the workflow's, and before the wrapper. A bad one fails only its step.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  podSpecPatch: |
    initContainers: [{name: init, resources: {requests: {cpu: 1m}}}]
    containers:
    - {name: wait, resources: {requests: {cpu: 1m}}}
    - {name: main, env: [{name: A, value: workflow}, {name: B, value: workflow}]}
  templates:
  - name: main
    dag:
      tasks:
      - {name: plain, template: plain}
      - {name: wrapped, template: wrapped}
      - name: bad
        template: bad
        continueOn: {error: true}
        arguments: {parameters: [{name: patch, value: '{"containers": [{"image": "busybox"}]}'}]}
  - name: plain
    container: {image: busybox, command: [test, "$(A)", "=", workflow]}
  - name: wrapped
    podSpecPatch: |
      containers: [{name: main, command: [sh, -c, "echo $A $B >/tmp/out"], env: [{name: B, value: template}]}]
    container: {image: busybox, command: ["false"]}
    outputs:
      parameters: [{name: out, valueFrom: {path: /tmp/out}}]
  - name: bad
    inputs: {parameters: [{name: patch}]}
    podSpecPatch: "{{inputs.parameters.patch}}"
    container: {image: busybox, command: ["true"]}
