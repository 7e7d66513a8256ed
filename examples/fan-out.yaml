# One task lists the work, a loop does it in parallel, and the last task adds up the loop's outputs.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: fan-out-
spec:
  entrypoint: main
  templates:
    - name: main
      dag:
        tasks:
          - name: list
            template: list
          - name: square
            template: square
            depends: list
            withParam: "{{tasks.list.outputs.result}}"
            arguments:
              parameters: [{name: number, value: "{{item}}"}]
          - name: add
            template: add
            depends: square
            arguments:
              parameters: [{name: numbers, value: "{{tasks.square.outputs.parameters.square}}"}]

    - name: list
      container:
        image: busybox
        command: [echo, "[1, 2, 3, 4]"]

    - name: square
      inputs:
        parameters: [{name: number}]
      script:
        image: busybox
        command: [sh]
        source: |
          number={{inputs.parameters.number}}
          echo $((number * number)) > /tmp/square.txt
      outputs:
        parameters:
          - name: square
            valueFrom: {path: /tmp/square.txt}

    - name: add
      inputs:
        parameters: [{name: numbers}]
      script:
        image: busybox
        command: [sh]
        source: |
          total=0
          for number in $(echo '{{inputs.parameters.numbers}}' | tr -c 0-9 ' '); do
            total=$((total + number))
          done
          echo "The squares add up to $total"
