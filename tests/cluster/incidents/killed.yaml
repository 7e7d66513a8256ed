# Steps that are ended from outside. The keys are described in test_incidents.py, and the causes are model-labelled.
stopped-by-someone:
  kind: stopped
  cause: stopped by user-17
  then:
    patch:
      metadata: {labels: {workflows.argoproj.io/action: Stop, workflows.argoproj.io/actor: user-17}}
      spec: {shutdown: Stop}
  main: &sleeps {container: {image: busybox, command: [sh, -c, 'trap "exit 143" TERM; sleep 600 & wait']}}
terminated-by-a-client:
  kind: stopped
  cause: terminated by someone with the client cost-cutter
  never: user-17
  labels: {workflows.argoproj.io/action: Resume, workflows.argoproj.io/actor: user-17}
  then: {patch: {spec: {shutdown: Terminate}}, manager: cost-cutter}
  main: *sleeps
evicted:
  kind: deleted
  cause: 'was evicted: EvictionByEvictionAPI'
  then: {evict: true}
  main: *sleeps
deleted:
  kind: deleted
  cause: deleted before it finished
  then: {delete: true}
  main: *sleeps
preempted:
  kind: preempted
  cause: to preemption.*higher priority pod
  then: {preempt: true}
  main:
    container:
      image: busybox
      command: [sh, -c, 'trap "exit 143" TERM; sleep 600 & wait']
      resources: {limits: {example.com/gpu: 1}}
liveness-probe:
  kind: probe
  cause: 'killed by the kubelet: Liveness probe failed: heartbeat is 300s old'
  output: 300s
  never: most likely
  spec: {podSpecPatch: 'terminationGracePeriodSeconds: 1'}
  main:
    container:
      image: busybox
      command: [sleep, '600']
      resources: {limits: {memory: 64Mi}}
      livenessProbe: {exec: {command: [sh, -c, 'echo heartbeat is $((5*60))s old; exit 1']}, periodSeconds: 2, timeoutSeconds: 10}
post-start-hook:
  kind: start
  cause: postStart hook of main failed
  spec: {podSpecPatch: 'terminationGracePeriodSeconds: 2'}
  main: {container: {image: busybox, command: [sleep, '600'], lifecycle: {postStart: {exec: {command: ['false']}}}}}
input-too-big-for-limit:
  kind: memory
  cause: 'memory limit of 48Mi.*input mb, "3000", came from size'
  output: '3000'
  main:
    dag:
      tasks:
      - {name: size, inline: {script: {image: busybox, command: [sh], source: echo $((3*1000))}}}
      - {name: crunch, template: crunch, depends: size, arguments: {parameters: [{name: mb, value: '{{tasks.size.outputs.result}}'}]}}
  templates:
  - name: crunch
    inputs: {parameters: [{name: mb}]}
    container:
      image: busybox
      command: [sh, -c, 'head -c {{inputs.parameters.mb}}000000 /dev/zero | tail -n1 >/dev/null']
      resources: {limits: {memory: 48Mi}}
refused-by-pod-security:
  kind: refused
  cause: violates PodSecurity
  namespaceLabels: {pod-security.kubernetes.io/enforce: restricted}
  main: *sleeps
