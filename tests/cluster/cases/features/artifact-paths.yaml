# Unusual paths and keys make the round trip, and the inputs have the modes that Argo gives them.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  volumes: [{name: work, emptyDir: {}}, {name: other, emptyDir: {}}]
  templates:
  - name: main
    steps:
    - - {name: make, template: make}
    - - name: use
        template: use
        arguments:
          artifacts:
          - {name: above, from: "{{steps.make.outputs.artifacts.above}}"}
          - {name: zipped, from: "{{steps.make.outputs.artifacts.zipped}}"}
          - {name: plain, from: "{{steps.make.outputs.artifacts.plain}}"}
          - {name: volume, from: "{{steps.make.outputs.artifacts.volume}}"}
          - {name: link, from: "{{steps.make.outputs.artifacts.link}}"}
  - name: make
    podSpecPatch: "volumes: [{name: tmp-dir-argo, emptyDir: {sizeLimit: 1Gi}}]"
    container:
      image: busybox
      workingDir: /src/in
      command: [sh, -ec, "mkdir x; echo 1 >x/a; echo 2 >/other/b; ln -s ../other/b /work/link; mkdir /other/c; chmod 640 x/a"]
      volumeMounts: [{name: work, mountPath: /work}, {name: other, mountPath: /other/}]
    outputs:
      artifacts:
      - {name: above, path: ..}
      - {name: zipped, path: ./, archive: {zip: {}}}
      - {name: plain, path: ./x/, archive: {none: {}}, s3: {key: "/{{workflow.uid}}//plain"}}
      - {name: volume, path: //other, s3: {key: "/{{workflow.uid}}//volume.tgz"}}
      - {name: link, path: /work/link}
  - name: use
    inputs:
      artifacts:
      - {name: above, path: /above/}
      - {name: zipped, path: zipped}
      - {name: plain, path: /work/new//plain}
      - {name: volume, path: //volume}
      - {name: link, path: /link}
    podSpecPatch: "containers: [{name: main, volumeMounts: [{mountPath: /link, readOnly: true}]}]"
    container:
      image: busybox
      command: [sh, -ec]
      args:
      - >-
        if echo 3 >/link; then exit 1; fi;
        echo $(cat /link /volume/b; stat -c %a /above/in /above/in/x/a /zipped/x/a /work/new /work/new/plain/a) >/out
      volumeMounts: [{name: work, mountPath: /work}]
    outputs:
      parameters: [{name: out, valueFrom: {path: /out}}]
