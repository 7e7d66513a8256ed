# A failed check leads to a roll-back, and an exit handler reports the end, even after Ctrl-C.
# For the other branch: tiphys run examples/roll-back.yaml -p healthy=true
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: roll-back-
spec:
  entrypoint: main
  onExit: report
  arguments:
    parameters:
      - {name: healthy, value: "false"}
  templates:
    - name: main
      steps:
        - - name: check
            template: check
            continueOn: {failed: true}
        - - name: promote
            template: say
            when: "{{steps.check.status}} == Succeeded"
            arguments:
              parameters: [{name: text, value: promoting}]
          - name: roll-back
            template: say
            when: "{{steps.check.status}} == Failed"
            arguments:
              parameters: [{name: text, value: rolling back}]

    - name: check
      container:
        image: busybox
        command: [test, "{{workflow.parameters.healthy}}", "=", "true"]

    - name: say
      inputs:
        parameters: [{name: text}]
      container:
        image: busybox
        command: [echo, "{{inputs.parameters.text}}"]

    - name: report
      container:
        image: busybox
        command: [echo, "{{workflow.name}} ended as {{workflow.status}}"]
