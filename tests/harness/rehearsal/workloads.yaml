# Each step signs /stage/starts, and may wait for a file there. `first` is running at the switch, and `second` at the
# switch back. The ConfigMap allows only workflows that name one of these templates.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec:
  templates:
  - name: step
    inputs: {parameters: [{name: step}, {name: cue, default: starts}, {name: given, default: ""}, {name: then, default: ":"}]}
    script:
      image: busybox
      command: [sh]
      volumeMounts: [{name: stage, mountPath: /stage}]
      source: |
        echo {{workflow.name}}/{{inputs.parameters.step}} >> /stage/starts
        until [ -e /stage/{{inputs.parameters.cue}} ]; do sleep 0.5; done
        echo -n "{{inputs.parameters.given}}+{{inputs.parameters.step}}" | tee /tmp/out
        {{inputs.parameters.then}}
    volumes: [{name: stage, hostPath: {path: STAGE}}]
    outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: quick}
spec:
  entrypoint: main
  templates:
  - name: main
    steps: [[{name: only, templateRef: {name: library, template: step}, arguments: {parameters: [{name: step, value: only}]}}]]
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata: {name: minutely}
spec:
  schedules: ["* * * * *"]
  successfulJobsHistoryLimit: 100
  workflowSpec: {workflowTemplateRef: {name: quick}}
---
# A result and an output parameter cross both switches, under a database mutex and with an exit handler.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: relay}
spec:
  entrypoint: main
  onExit: bye
  synchronization: {mutexes: [{name: relay, database: true}]}
  templates:
  - name: main
    steps:
    - - name: first
        templateRef: {name: library, template: step}
        arguments: {parameters: [{name: step, value: first}, {name: cue, value: switched}]}
    - - name: second
        templateRef: {name: library, template: step}
        arguments: {parameters: [{name: step, value: second}, {name: cue, value: back}, {name: given, value: "{{steps.first.outputs.result}}"}]}
    - - name: third
        templateRef: {name: library, template: step}
        arguments: {parameters: [{name: step, value: third}, {name: given, value: "{{steps.second.outputs.result}}={{steps.second.outputs.parameters.out}}"}]}
    outputs: {parameters: [{name: all, valueFrom: {parameter: "{{steps.third.outputs.parameters.out}}"}}]}
  - name: bye
    steps: [[{name: exit, templateRef: {name: library, template: step}, arguments: {parameters: [{name: step, value: exit}]}}]]
---
# All of these are under way at the switch back.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: mixed}
spec:
  entrypoint: main
  volumes: [{name: stage, hostPath: {path: STAGE}}]
  templates:
  - name: main
    dag:
      tasks:
      - name: first
        templateRef: {name: library, template: step}
        arguments: {parameters: [{name: step, value: first}, {name: cue, value: switched}]}
      - {name: server, template: server, depends: first}
      - name: loop
        depends: server
        withItems: [a, b]
        templateRef: {name: library, template: step}
        arguments: {parameters: [{name: step, value: "loop-{{item}}"}, {name: cue, value: back}]}
      - {name: retried, template: retried, depends: first}
      - {name: unwritten, template: unwritten, depends: first}
      - {name: saves, template: saves, depends: first}
      - {name: resource, template: resource, depends: first}
      - {name: approval, template: approval, depends: first}
      - name: last
        template: last
        depends: loop && retried && unwritten.Errored && saves && resource && approval
        arguments:
          parameters: [{name: given, value: "{{tasks.loop.outputs.parameters.out}} {{tasks.resource.outputs.parameters.answer}} {{workflow.outputs.parameters.shared}}"}]
          artifacts: [{name: file, from: "{{tasks.saves.outputs.artifacts.file}}"}]
    outputs: {parameters: [{name: all, valueFrom: {parameter: "{{tasks.last.outputs.result}}"}}]}
  - name: server
    daemon: true
    container: &signs
      image: busybox
      command: [sh, -c]
      volumeMounts: [{name: stage, mountPath: /stage}]
      args: ["echo {{workflow.name}}/server >> /stage/starts; sleep 100000"]
  - name: retried
    retryStrategy: {limit: 1}
    container:
      <<: *signs
      args: ["echo {{workflow.name}}/retried-{{retries}} >> /stage/starts; until [ -e /stage/back ]; do sleep 0.5; done; [ {{retries}} = 1 ]"]
  - name: unwritten
    container:
      <<: *signs
      args: ["echo {{workflow.name}}/unwritten >> /stage/starts; until [ -e /stage/back ]; do sleep 0.5; done"]
    outputs: {parameters: [{name: never, valueFrom: {path: /tmp/never}}]}
  - name: saves
    container:
      <<: *signs
      args: ["echo {{workflow.name}}/saves >> /stage/starts; until [ -e /stage/back ]; do sleep 0.5; done; echo -n saved > /tmp/file"]
    outputs:
      parameters: [{name: text, valueFrom: {path: /tmp/file}, globalName: shared}]
      artifacts: [{name: file, path: /tmp/file}]
  - name: resource
    resource:
      action: create
      successCondition: data.answer == given
      manifest: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "asked-", "labels": {"asked": "true"}}}'
    outputs: {parameters: [{name: answer, valueFrom: {jsonPath: "{.data.answer}"}}]}
  - {name: approval, suspend: {}}
  - name: last
    inputs: {parameters: [{name: given}], artifacts: [{name: file, path: /tmp/file}]}
    script:
      image: busybox
      command: [sh]
      volumeMounts: [{name: stage, mountPath: /stage}]
      source: echo {{workflow.name}}/last >> /stage/starts; echo '{{inputs.parameters.given}}' "$(cat /tmp/file)"
---
# A request is under way at each switch.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: requests}
spec:
  entrypoint: main
  templates:
  - name: main
    steps:
    - [{name: first, template: get, arguments: {parameters: [{name: path, value: "first?switched"}]}}]
    - [{name: second, template: get, arguments: {parameters: [{name: path, value: "second?answered"}]}}]
    outputs: {parameters: [{name: all, valueFrom: {expression: "steps.first.outputs.result + steps.second.outputs.result"}}]}
  - name: get
    inputs: {parameters: [{name: path}]}
    http: {url: "http://10.96.0.1:8765/{{workflow.name}}/{{inputs.parameters.path}}", timeoutSeconds: 600}
