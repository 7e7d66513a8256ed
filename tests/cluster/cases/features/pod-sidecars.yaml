# A sidecar is stopped after main, and has flushed before the next step starts. One that fails by itself fails its step.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  volumeClaimTemplates:
  - metadata: {name: work}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  templates:
  - name: main
    steps:
    - - {name: write, template: write}
      - {name: broken, template: broken, continueOn: {failed: true}}
    - - {name: read, template: read}
  - name: write
    inputs:
      artifacts: [{name: word, path: /word, raw: {data: hello}}]
    initContainers:
    - {name: first, image: busybox, command: [cp, /word, /work/made], mirrorVolumeMounts: true}
    container:
      image: busybox
      command: [sh, -c, "until test -e /work/up; do sleep 0.1; done"]
      volumeMounts: [{name: work, mountPath: /work}]
    sidecars:
    - name: shipper
      image: busybox
      command: [sh, -c, "trap 'sleep 2; cp /work/made /work/flushed; exit' TERM; touch /work/up; sleep 600 & wait"]
      mirrorVolumeMounts: true
    - {name: idle, image: busybox, command: [sleep, "600"]}
  - name: broken
    volumes: [{name: own, emptyDir: {}}]
    container:
      image: busybox
      command: [sh, -c, "until test -e /own/up; do sleep 0.1; done"]
      volumeMounts: [{name: own, mountPath: /own}]
    sidecars:
    - {name: side, image: busybox, command: [sh, -c, "trap '' TERM; touch /own/up; exit 4"], mirrorVolumeMounts: true}
  - name: read
    container:
      image: busybox
      command: [grep, hello, /work/flushed]
      volumeMounts: [{name: work, mountPath: /work}]
