# The workflow waits for a person. `tiphys run` asks on the terminal. On a cluster:
#   argo node set @latest --output-parameter approve=yes --node-field-selector displayName=ask
#   argo resume @latest
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: approval-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: ask
            template: ask
        - - name: release
            template: release
            when: "'{{steps.ask.outputs.parameters.approve}}' == yes"

    - name: ask
      suspend: {}
      outputs:
        parameters:
          - name: approve
            enum: ["yes", "no"]
            valueFrom: {supplied: {}, default: "no"}

    - name: release
      container:
        image: busybox
        command: [echo, released]
