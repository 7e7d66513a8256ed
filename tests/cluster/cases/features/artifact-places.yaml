# Private files pass from a volume and from the image's file system to both, and missing ones have their reasons.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  volumes: [{name: work, emptyDir: {}}]
  templates:
  - name: main
    steps:
    - - {name: make, template: make}
      - {name: forget, template: forget, continueOn: {error: true}}
      - name: absent
        template: use
        continueOn: {error: true}
        arguments: {artifacts: [{name: file, s3: {key: nowhere}}, {name: tree, s3: {key: nowhere}}]}
    - - name: use
        template: use
        arguments:
          artifacts:
          - {name: file, from: "{{steps.make.outputs.artifacts.file}}"}
          - {name: tree, from: "{{steps.make.outputs.artifacts.tree}}"}
      - {name: list, template: list}
      - {name: apply, template: apply}
  - name: make
    archiveLocation: {archiveLogs: true}
    script:
      image: busybox
      command: [sh]
      source: umask 077; mkdir -p /tree/in; echo one >/tree/in/a; ln -s in/a /tree/link; echo two >/work/file
      volumeMounts: [{name: work, mountPath: /work}]
    outputs:
      artifacts:
      - {name: tree, path: /tree/}
      - {name: file, path: /work/file, archive: {none: {}}, s3: {key: "{{workflow.uid}}/file"}}
      - {name: extra, path: /none, optional: true}
  - name: forget
    container: {image: busybox, command: ["true"]}
    outputs:
      artifacts: [{name: out, path: /none}]
  - name: use
    inputs:
      artifacts:
      - {name: tree, path: /work/deep/tree}
      - {name: file, path: /etc/file, mode: 256}
    container:
      image: busybox
      command: [sh, -c, "echo $(cat /work/deep/tree/link /etc/file; stat -Lc %a:%u /work/deep/tree/link /etc/file) >/out"]
      volumeMounts: [{name: work, mountPath: /work}]
    outputs:
      parameters: [{name: out, valueFrom: {path: /out}}]
  - name: list
    data:
      source: {artifactPaths: {name: all, s3: {key: "{{workflow.uid}}"}}}
      transformation: [{expression: 'map(data, {# endsWith "/file"})'}]
  - name: apply
    inputs:
      artifacts:
      - {name: manifest, path: /manifest, raw: {data: "{apiVersion: v1, kind: ConfigMap, metadata: {name: made}}"}}
    resource: {action: create, manifestFrom: {artifact: {name: manifest}}}
    outputs:
      parameters: [{name: name, valueFrom: {jsonPath: "{.metadata.name}"}}]
