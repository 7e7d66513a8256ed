# Steps that fail over what another gave them. The keys are described in test_incidents.py, and the causes are model-labelled.
loop-over-a-result-that-is-no-list:
  cause: '`withParam`, "WARN 42 rows", came from list'
  output: 42 rows
  never: harmless
  main:
    steps:
    - - {name: list, inline: {script: {image: busybox, command: [sh], source: echo WARN $((6*7)) rows}}}
    - - {name: harmless, inline: &fails {container: {image: busybox, command: ['false']}}, continueOn: {failed: true}}
    - - {name: each, template: use, withParam: '{{steps.list.outputs.result}}', arguments: {parameters: [{name: p, value: '{{item}}'}]}}
  templates:
  - &use
    name: use
    inputs: {parameters: [{name: p}]}
    container: {image: busybox, command: [cat, '{{inputs.parameters.p}}']}
value-passed-through-templates:
  kind: exit-code
  cause: 'No such file.*input p, "/data/42", came from locate'
  output: /data/42
  main:
    dag:
      tasks:
      - {name: prepare, template: prepare}
      - {name: load, template: load, depends: prepare, arguments: {parameters: [{name: file, value: '{{tasks.prepare.outputs.parameters.file}}'}]}}
  templates:
  - *use
  - name: prepare
    steps: [[{name: locate, inline: {script: {image: busybox, command: [sh], source: echo /data/$((6*7))}}}]]
    outputs: {parameters: [{name: file, valueFrom: {parameter: '{{steps.locate.outputs.result}}'}}]}
  - name: load
    inputs: {parameters: [{name: file}]}
    steps: [[{name: read, template: use, arguments: {parameters: [{name: p, value: '{{inputs.parameters.file}}'}]}}]]
output-is-not-written:
  kind: output
  cause: could not save its outputs.*/tmp/report
  main:
    container: {image: busybox, command: ['true']}
    outputs: {parameters: [{name: report, valueFrom: {path: /tmp/report}}]}
command-is-not-in-the-image:
  kind: start
  cause: 'could not start.*pythno'
  main: {container: {image: busybox, command: [pythno]}}
undefined-variable-in-a-condition:
  cause: the variable steps.check.outputs.parameters.ok is undefined
  main:
    steps:
    - - {name: check, template: check, continueOn: {failed: true}}
    - - {name: deploy, inline: *fails, when: '{{steps.check.outputs.parameters.ok}} == yes'}
  templates:
  - name: check
    container: {image: busybox, command: ['false']}
    outputs: {parameters: [{name: ok, valueFrom: {path: /tmp/ok}}]}
