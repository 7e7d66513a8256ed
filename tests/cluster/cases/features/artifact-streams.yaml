# Tars too large for their containers to end before `wait` has read them, and small helpers.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  arguments:
    parameters:
    - name: make
      value: umask 077; mkdir /tmp/out; cd /tmp/out; head -c 40000000 /dev/urandom >data; md5sum data >sum
  templates:
  - name: main
    dag:
      tasks:
      - {name: failing, template: failing}
      - {name: set, template: set}
      - name: use
        template: use
        depends: failing.Failed && set
        arguments:
          artifacts:
          - {name: a, from: "{{tasks.failing.outputs.artifacts.out}}"}
          - {name: b, from: "{{tasks.set.outputs.artifacts.out}}"}
  - name: failing
    podSpecPatch: '{containers: [{name: wait, securityContext: {runAsUser: 8737}, resources: {limits: {memory: 64Mi}}}]}'
    container:
      image: busybox
      command: [sh, -c, "{{workflow.parameters.make}}; exit 3"]
      securityContext: {runAsUser: 1000}
    sidecars:
    - {name: side, image: busybox, command: [sleep, "600"]}
    outputs:
      artifacts: [{name: out, path: /tmp/out}]
  - name: set
    containerSet:
      containers:
      - {name: before, image: busybox, command: ["true"]}
      - {name: main, image: busybox, command: [sh, -c, "{{workflow.parameters.make}}"], dependencies: [before]}
      - {name: after, image: busybox, command: ["true"], dependencies: [main]}
      volumeMounts: [{name: work, mountPath: /work}]
    volumes: [{name: work, emptyDir: {}}]
    outputs:
      artifacts: [{name: out, path: /tmp/out}]
  - name: use
    podSpecPatch: '{initContainers: [{name: init, resources: {limits: {memory: 64Mi}}}]}'
    inputs:
      artifacts: [{name: a, path: /a}, {name: b, path: /b}]
    container:
      image: busybox
      command: [sh, -ec, "for each in /a /b; do cd $each; md5sum -c sum; stat -c %a data; done | xargs >/out"]
    outputs:
      parameters: [{name: out, valueFrom: {path: /out}}]
