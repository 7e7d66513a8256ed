# Workflows for the fixture logs: a spec, and under `world` the scripts of tests/engine/world.py.
pods:
  arguments: {parameters: [{name: greeting, value: héllo}]}
  onExit: work
  templates:
    - name: main
      steps:
        - - {name: keep, template: keep}
          - {name: never, template: work, when: "1 == 2"}
          - {name: flaky, template: flaky, hooks: {up: {template: work, expression: "steps.flaky.status == 'Running'"}}}
    - name: keep
      script: {image: i, command: [sh], source: "true", args: ["{{workflow.parameters.greeting}}"]}
      outputs: {parameters: [{name: out, globalName: kept, valueFrom: {path: /out}}]}
    - name: flaky
      container: {image: i}
      retryStrategy: {limit: 2, retryPolicy: Always, backoff: {duration: "2"}}
  world:
    "*.flaky(0)": delay exceeded quota; wait 1; stuck ErrImagePull no such image; wait 1; evict no room
    "*.flaky(1)": run; wait 1; delete; gone

fail-fast:
  templates:
    - name: main
      parallelism: 1
      failFast: true
      dag: {tasks: [{name: each, template: work, withItems: [a, {b: 1.0}]}]}
  world: {"*": run; wait 1; exit 137 OOMKilled}

resource:
  templates:
    - name: main
      dag:
        tasks: [{name: made, template: make}, {name: lost, template: make, depends: made}]
    - name: make
      resource: {action: create, manifest: "{apiVersion: v1, kind: Thing}", successCondition: status.phase == Done}
      outputs: {parameters: [{name: name, valueFrom: {jsonPath: "{.metadata.name}"}}]}
  world:
    "*.made": 'delay busy; locate; act; show {}; wait 1; output name it; show {"status.phase": "Done"}'
    "*.lost": locate; act; wait 1; gone

approval:
  templates:
    - name: main
      steps: [[{name: ask, template: ask}], [{name: slow, template: work}]]
    - name: ask
      suspend: {}
      outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}
  world:
    workflow: wait 1; node approval[0].ask Succeeded answer=yes; wait 1; edit active_deadline_seconds 5
    "*.slow": run

deleted:
  templates: [{name: main, container: {image: i}}]
  world: {workflow: wait 1; delete, "*": run}

forbidden:
  templates: [{name: main, container: {image: i}}]
  world: {workflow: wait 1; forbid workflows must use workflowTemplateRef, "*": run}

aborted:
  templates: [{name: main, container: {image: i}}]
  world: {workflow: wait 1; abort the limit of memory was reached, "*": run}

stuck:
  templates: [{name: main, container: {image: i}}]
  world:
    workflow: wait 9; stop ann
    "*": place; stuck ContainerCreating; warn FailedMount no such secret; trouble DiskPressure

over-quota:
  activeDeadlineSeconds: 5
  volumeClaimTemplates: [{metadata: {name: v}}]
  templates: [{name: main, container: {image: i}}]
  world: {CreateClaim over-quota-v: "!!exceeded quota: disks"}

# Its second pod is still owed, for a later release to create.
unfinished:
  templates:
    - name: main
      steps: [[{name: done, template: work}], [{name: owed, template: work}], [{name: last, template: work}]]
  world: {"*.owed": ""}

# `adopted` and `retried` are the world after another controller takes the run over, or after `argo retry`.
adopted:
  templates:
    - name: main
      steps: [[{name: done, template: work}], [{name: running, template: work}], [{name: last, template: work}]]
  world: {"*.running": run}
  adopted: {}

retried:
  templates:
    - name: main
      steps: [[{name: kept, template: work}], [{name: again, template: work}]]
  world: {"*.again": run; wait 1; exit 1}
  retried: {}

# What `tiphys record` sees of tests/recording/sample.yaml.
recorded:
  recorded:
    - {pod: w.b(1), code: 3, output: disk full, afterGap: true}
    - {status: failed}
    - {status: retried, afterGap: true}

# Workflows of tests/audit/contention.py, which wait for locks and declare metrics and labels.
wide: {contended: true}
lost: {contended: true}
stopped: {contended: true}

reading:
  arguments: {parameters: [{name: late, valueFrom: {configMapKeyRef: {name: site, key: library}}}]}
  workflow_templates: {cluster/shared: {templates: [{name: t, container: {image: i}}]}}
  templates:
    - name: main
      dag:
        tasks:
          - {name: early, templateRef: {name: shared, template: t, clusterScope: true}}
          - {name: late, templateRef: {name: "{{workflow.parameters.late}}", template: t}}
          - name: sourced
            template: echo
            arguments: {parameters: [{name: text, valueFrom: {configMapKeyRef: {name: absent, key: k}, default: spare}}]}
          - {name: cached, template: cached, arguments: {parameters: [{name: cache, value: "{{item}}"}]}, withItems: [full, empty]}
    - name: cached
      inputs: {parameters: [{name: cache}]}
      memoize: {key: k, cache: {configMap: {name: "{{inputs.parameters.cache}}"}}}
      container: {image: i}
  world:
    ReadConfigMap site: lib
    ReadTemplate namespaced/lib: {templates: [{name: t, container: {image: i}}]}
    ReadCache full: {created: 1600000000000, outputs: {parameters: [{name: out, value: old}]}}
    WriteCache empty: "!too large"

storing:
  repository: {s3: {endpoint: e, bucket: b}}
  archiveLogs: true
  artifactGC: {strategy: OnWorkflowCompletion}
  volumeClaimTemplates: [{metadata: {name: v}}]
  volumeClaimGC: {strategy: OnWorkflowCompletion}
  podDisruptionBudget: {minAvailable: 1}
  podGC: {strategy: OnWorkflowCompletion}
  ttlStrategy: {secondsAfterCompletion: 60}
  templates:
    - name: main
      dag:
        tasks:
          - {name: save, template: share}
          - {name: load, template: unpack, depends: save, arguments: {artifacts: [{name: in, from: "{{tasks.save.outputs.artifacts.out}}"}]}}
          - {name: lose, template: pack, depends: load}
    - {name: share, container: {image: i}, outputs: {artifacts: [{name: out, path: /out, globalName: g}]}}
  world: {"*.lose": run; lose out access denied; exit 0}

varied:
  settings: {pod_restarts: 1}
  podSpecPatch: "{priority: 1}"
  templates:
    - name: main
      dag:
        tasks:
          - {name: db, template: serve}
          - {name: set, template: set, depends: db}
          - {name: ping, template: ping}
          - {name: list, template: list}
          - {name: evicted, template: work}
    - name: set
      containerSet: {containers: [{name: a, image: i}, {name: b, image: i, dependencies: [a]}], retryStrategy: {retries: 2, duration: 1s}}
    - {name: ping, http: {url: u, successCondition: response.statusCode == 404}}
    - name: list
      data: {source: {artifactPaths: {gcs: {bucket: b, key: logs}}}, transformation: [{expression: "map(data, {upper(#)})"}]}
  world:
    "*.ping": respond 404; print gone; exit 0
    "*.list": print ["a"]; exit 0
    "*.evicted": evict no room | run; exit 0

taken-back:
  outdated: true
  templates: [{name: main, steps: [[{name: a, template: work}], [{name: b, template: work}]]}]

hard-to-stop:
  templates: [{name: main, timeout: 2s, container: {image: i}}]
  world: {"*": deaf; run; wait 3; resist frozen; wait 60; delete; wait 5; gone}

unwritable:
  workflowMetadata: {labels: {team: a}}
  templates: [{name: main, container: {image: i}}]
  world: {"*": run, workflow: wait 1; refuse no teams}

large-value:  # Its later events are stored as deltas.
  templates:
    - name: main
      steps: [[{name: s, template: big, arguments: {parameters: [{name: p, value: "{{item}}{{=repeat('large ', 400)}}"}]}, withItems: [a, b]}]]
    - {name: big, inputs: {parameters: [{name: p}]}, container: {image: i, command: [c], args: ["{{inputs.parameters.p}}"]}}

changed-input:
  templates:
    - name: main
      retryStrategy: {limit: 1}
      inputs: {parameters: [{name: a, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}
      container: {image: i}
  world: {ReadConfigMap c: [wrong, mended], "*(0)": run; exit 1}
