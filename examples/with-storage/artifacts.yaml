# One step hands a folder to the next. On a cluster this needs an artifact repository; `tiphys run` uses a folder.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: artifacts-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: write
            template: write
        - - name: count
            template: count
            arguments:
              artifacts: [{name: words, from: "{{steps.write.outputs.artifacts.words}}"}]

    - name: write
      script:
        image: busybox
        command: [sh]
        source: |
          mkdir /tmp/words
          echo one two > /tmp/words/first.txt
          echo three > /tmp/words/second.txt
      outputs:
        artifacts: [{name: words, path: /tmp/words}]

    - name: count
      inputs:
        artifacts: [{name: words, path: /tmp/words}]
      script:
        image: busybox
        command: [sh]
        source: echo $(cat /tmp/words/* | wc -w) words
