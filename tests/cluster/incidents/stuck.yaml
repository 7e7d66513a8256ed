# Steps that are ended by a timer. The keys are described in test_incidents.py, and the causes are model-labelled.
hangs-until-deadline:
  kind: timeout
  cause: 'running for \d+s .*activeDeadlineSeconds.*held by pid 4711'
  output: pid 4711
  spec: {activeDeadlineSeconds: 30, podGC: {strategy: OnPodCompletion}}
  main:
    container: &hangs
      image: busybox
      command: [sh, -c, 'trap "echo shutting down; exit 0" TERM; echo "waiting for a lock, held by pid $((4710+1))"; sleep 600 & wait']
hangs-until-its-own-deadline:
  kind: timeout
  cause: 'running for \d+s when its time ran out.*row 42'
  output: row 42
  main:
    activeDeadlineSeconds: 25
    container: {image: busybox, command: [sh, -c, 'printf "\033[1mwaiting at row %d\033[0m\n\n" 42; exec sleep 600']}
  spec: {podSpecPatch: 'terminationGracePeriodSeconds: 1'}
missing-secret-volume:
  kind: config
  subject: secret/warehouse-creds
  cause: 'waited \d+s for a volume.*secret "warehouse-creds" not found'
  spec: {activeDeadlineSeconds: 30}
  main:
    volumes: [{name: creds, secret: {secretName: warehouse-creds}}]
    container: {image: busybox, command: ['true'], volumeMounts: [{name: creds, mountPath: /creds}]}
missing-key-in-config-map:
  kind: config
  subject: configmap/settings
  cause: "couldn't find key region in ConfigMap"
  objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {zone: a}}]
  main:
    timeout: 30s
    container: {image: busybox, command: ['true'], env: [{name: R, valueFrom: {configMapKeyRef: {name: settings, key: region}}}]}
host-path-is-missing:
  kind: volume
  cause: /no/such/disk is not a directory
  main:
    timeout: 30s
    volumes: [{name: disk, hostPath: {path: /no/such/disk, type: Directory}}]
    container: {image: busybox, command: ['true'], volumeMounts: [{name: disk, mountPath: /disk}]}
no-node-fits:
  kind: scheduling
  cause: 'waited 2\ds for a node that fits.*affinity/selector'
  main: {timeout: 25s, nodeSelector: {pool: ops}, container: &works {image: busybox, command: ['true']}}
too-big-for-any-node:
  kind: scheduling
  subject: Insufficient cpu
  cause: Insufficient cpu
  main: {timeout: 20s, container: {<<: *works, resources: {requests: {cpu: '500'}}}}
scheduling-gate:
  kind: scheduling
  cause: scheduling gate example.com/budget
  main: {timeout: 15s, podSpecPatch: 'schedulingGates: [{name: example.com/budget}]', container: *works}
no-such-scheduler:
  kind: scheduling
  cause: the scheduler volcano
  main: {timeout: 15s, schedulerName: volcano, container: *works}
no-such-claim:
  kind: volume
  cause: persistentvolumeclaim "scratch" not found
  main:
    timeout: 20s
    volumes: [{name: v, persistentVolumeClaim: {claimName: scratch}}]
    container: &mounts {<<: *works, volumeMounts: [{name: v, mountPath: /v}]}
no-such-storage-class:
  kind: volume
  cause: 'PersistentVolumeClaim w-v.*"premium-ssd" not found'
  spec:
    activeDeadlineSeconds: 30
    volumeClaimTemplates:
    - metadata: {name: v}
      spec: {storageClassName: premium-ssd, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  main: {container: *mounts}
claim-over-quota:
  kind: quota
  subject: disks
  cause: 'exceeded quota: disks'
  objects: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: disks}, spec: {hard: {requests.storage: 1Mi}}}]
  spec:
    activeDeadlineSeconds: 20
    volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  main: {container: *mounts}
pod-over-quota:
  kind: quota
  subject: team
  cause: 'waited \d+s for its pod to be created.*exceeded quota: team'
  objects: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {pods: '0'}}}]
  spec: {activeDeadlineSeconds: 20}
  main: {container: *works}
image-cannot-be-pulled:
  kind: image
  subject: missing:v9
  cause: 'the image missing:v9 to be pulled.*not found'
  main: {timeout: 35s, container: {image: 'missing:v9', command: ['true']}}
must-not-run-as-root:
  kind: config
  cause: runAsNonRoot
  main: {timeout: 30s, container: {<<: *works, securityContext: {runAsNonRoot: true}}}
init-container-hangs:
  kind: timeout
  cause: 'init container wait-for-db.*db:5432 is not up'
  output: '5432'
  spec: {podSpecPatch: 'terminationGracePeriodSeconds: 1'}
  main:
    timeout: 35s
    initContainers: [{name: wait-for-db, image: busybox, command: [sh, -c, 'echo db:$((5431+1)) is not up; exec sleep 600']}]
    container: *works
member-of-a-set-hangs:
  kind: timeout
  cause: 'its container unpack to finish.*file 42'
  output: file 42
  spec: {activeDeadlineSeconds: 35}
  main:
    containerSet:
      containers:
      - {name: main, image: busybox, command: ['true'], dependencies: [unpack]}
      - {name: unpack, image: busybox, command: [sh, -c, 'echo file $((6*7)); exec sleep 600']}
daemon-is-never-ready:
  kind: probe
  cause: 'server had waited.*Readiness probe failed.*8099'
  spec: {activeDeadlineSeconds: 35, podSpecPatch: 'terminationGracePeriodSeconds: 1'}
  main: {steps: [[{name: server, template: server}]]}
  templates:
  - name: server
    daemon: true
    container: {image: busybox, command: [sleep, '600'], readinessProbe: {tcpSocket: {port: 8099}, periodSeconds: 1}}
lock-is-held:
  kind: lock
  cause: 'waited \d+s for the mutex \S+/orders.*held by \S+/other'
  objects:
  - apiVersion: argoproj.io/v1alpha1
    kind: Workflow
    metadata: {name: other}
    spec: {entrypoint: main, synchronization: &orders {mutexes: [{name: orders}]}, templates: [{name: main, suspend: {}}]}
  spec: {activeDeadlineSeconds: 10}
  main: {steps: [[{name: pause, inline: {suspend: {duration: '3'}}}], [{name: write, inline: {synchronization: *orders, container: *works}}]]}
nobody-approves:
  kind: suspended
  cause: approve had waited \d+s for someone to resume it
  spec: {activeDeadlineSeconds: 5}
  main: {steps: [[{name: approve, inline: {suspend: {}}}]]}
earlier-step-took-the-time:
  cause: More of the time had gone to slow, which took 1[0-4]
  spec: {activeDeadlineSeconds: 16}
  main: {steps: [[{name: slow, inline: {suspend: {duration: '11'}}}], [{name: late, inline: {suspend: {}}}]]}
one-of-several-is-stuck:
  kind: config
  cause: 'upload had waited.*"bucket-keys" not found'
  spec: {activeDeadlineSeconds: 30}
  main:
    dag:
      tasks:
      - {name: listen, inline: {container: *hangs}}
      - {name: upload, inline: {container: {<<: *works, envFrom: [{secretRef: {name: bucket-keys}}]}}}
condition-is-never-met:
  kind: timeout
  cause: 'ConfigMap \S*job to meet.*data.state = "queued"'
  spec: {activeDeadlineSeconds: 15}
  main:
    resource:
      action: create
      successCondition: data.state == done
      manifest: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "job"}, "data": {"state": "queued"}}'
node-is-lost:
  kind: node
  subject: lost
  cause: its node lost was not ready
  then: {node: lost, forceDelete: true}
  main: {timeout: 15s, podSpecPatch: 'nodeName: lost', container: *works}
