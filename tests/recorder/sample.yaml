# One workflow's status as Argo v4.1.2 left it: failed, and then succeeded after `argo retry -p code=0`.
spec:
  entrypoint: main
  onExit: ok
  podGC: {strategy: OnPodCompletion, deleteDelayDuration: 0s}
  arguments:
    parameters:
    - {name: code, value: '3'}
    - {name: nap, value: '0'}
  templates:
  - name: main
    dag:
      tasks:
      - name: a
        template: ok
        withItems: [x, y(1).z]
      - name: b
        template: bad
        depends: a
        hooks:
          exit: {template: ok, expression: tasks.b.status == "Succeeded"}
      - {name: c, template: ok, depends: b}
      - {name: d, template: ok, when: '{{workflow.parameters.code}} == 7'}
  - name: ok
    container:
      image: busybox
      command: [sh, -c, 'sleep {{workflow.parameters.nap}}']
  - name: bad
    retryStrategy: {limit: 1}
    container:
      image: busybox
      command: [sh, -c, 'echo one; echo disk full; exit {{workflow.parameters.code}}']
failed:
  conditions: [{"status": "False", "type": "PodRunning"}, {"status": "True", "type": "Completed"}]
  finishedAt: "2026-12-26T04:48:35Z"
  phase: "Failed"
  progress: "3/5"
  resourcesDuration: {"cpu": 0, "memory": 32}
  startedAt: "2026-12-26T04:47:54Z"
  nodes:
    w: {"id": "w", "name": "w", "displayName": "w", "type": "DAG", "templateName": "main", "templateScope": "local/w", "phase": "Failed", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:48:28Z", "progress": "2/4", "resourcesDuration": {"cpu": 0, "memory": 28}, "children": ["w-205987851", "w-256320708"], "outboundNodes": ["w-239543089", "w-256320708"]}
    w-123990477: {"id": "w-123990477", "name": "w.b(0)", "displayName": "b(0)", "type": "Pod", "templateName": "bad", "templateScope": "local/w", "phase": "Failed", "boundaryID": "w", "message": "main: Error (exit code 3)", "startedAt": "2026-12-26T04:48:12Z", "finishedAt": "2026-12-26T04:48:18Z", "progress": "0/1", "resourcesDuration": {"cpu": 0, "memory": 3}, "nodeFlag": {"retried": true}, "outputs": {"exitCode": "3"}, "hostNodeName": "node", "taskResultSynced": true}
    w-1533457568: {"id": "w-1533457568", "name": "w.b(1)", "displayName": "b(1)", "type": "Pod", "templateName": "bad", "templateScope": "local/w", "phase": "Failed", "boundaryID": "w", "message": "main: Error (exit code 3)", "startedAt": "2026-12-26T04:48:21Z", "finishedAt": "2026-12-26T04:48:26Z", "progress": "0/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "nodeFlag": {"retried": true}, "outputs": {"exitCode": "3"}, "children": ["w-239543089"], "hostNodeName": "node", "taskResultSynced": true}
    w-1836696120: {"id": "w-1836696120", "name": "w.a(0:x)", "displayName": "a(0:x)", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:48:09Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 11}, "outputs": {"exitCode": "0"}, "children": ["w-222765470"], "hostNodeName": "node", "taskResultSynced": true}
    w-205987851: {"id": "w-205987851", "name": "w.a", "displayName": "a", "type": "TaskGroup", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:48:12Z", "progress": "2/4", "resourcesDuration": {"cpu": 0, "memory": 28}, "nodeFlag": {}, "children": ["w-1836696120", "w-3987109583"]}
    w-222765470: {"id": "w-222765470", "name": "w.b", "displayName": "b", "type": "Retry", "templateName": "bad", "templateScope": "local/w", "phase": "Failed", "boundaryID": "w", "message": "No more retries left", "startedAt": "2026-12-26T04:48:12Z", "finishedAt": "2026-12-26T04:48:28Z", "progress": "0/2", "resourcesDuration": {"cpu": 0, "memory": 7}, "outputs": {"exitCode": "3"}, "children": ["w-123990477", "w-1533457568"]}
    w-239543089: {"id": "w-239543089", "name": "w.c", "displayName": "c", "type": "Skipped", "templateName": "ok", "templateScope": "local/w", "phase": "Omitted", "boundaryID": "w", "message": "omitted: depends condition not met", "startedAt": "2026-12-26T04:48:28Z", "finishedAt": "2026-12-26T04:48:28Z", "nodeFlag": {}}
    w-256320708: {"id": "w-256320708", "name": "w.d", "displayName": "d", "type": "Skipped", "templateName": "ok", "templateScope": "local/w", "phase": "Skipped", "boundaryID": "w", "message": "when '3 == 7' evaluated false", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:47:54Z", "nodeFlag": {}}
    w-3635586449: {"id": "w-3635586449", "name": "w.onExit", "displayName": "w.onExit", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "startedAt": "2026-12-26T04:48:28Z", "finishedAt": "2026-12-26T04:48:32Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "nodeFlag": {"hooked": true}, "outputs": {"exitCode": "0"}, "hostNodeName": "node", "taskResultSynced": true}
    w-3987109583: {"id": "w-3987109583", "name": "w.a(1:y1.z)", "displayName": "a(1:y1.z)", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:48:08Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 10}, "outputs": {"exitCode": "0"}, "children": ["w-222765470"], "hostNodeName": "node", "taskResultSynced": true}
retried:
  conditions: [{"status": "False", "type": "PodRunning"}, {"status": "True", "type": "Completed"}]
  finishedAt: "2026-12-26T04:49:13Z"
  phase: "Succeeded"
  progress: "6/6"
  resourcesDuration: {"cpu": 0, "memory": 25}
  startedAt: "2026-12-26T04:48:36Z"
  nodes:
    w: {"id": "w", "name": "w", "displayName": "w", "type": "DAG", "templateName": "main", "templateScope": "local/w", "phase": "Succeeded", "startedAt": "2026-12-26T04:48:36Z", "finishedAt": "2026-12-26T04:49:04Z", "progress": "5/5", "resourcesDuration": {"cpu": 0, "memory": 21}, "children": ["w-205987851", "w-256320708"], "outboundNodes": ["w-239543089", "w-256320708"]}
    w-123990477: {"id": "w-123990477", "name": "w.b(0)", "displayName": "b(0)", "type": "Pod", "templateName": "bad", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:45Z", "finishedAt": "2026-12-26T04:48:50Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 3}, "nodeFlag": {"retried": true}, "outputs": {"exitCode": "0"}, "hostNodeName": "node", "taskResultSynced": true}
    w-1836696120: {"id": "w-1836696120", "name": "w.a(0:x)", "displayName": "a(0:x)", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:36Z", "finishedAt": "2026-12-26T04:48:42Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "outputs": {"exitCode": "0"}, "children": ["w-222765470"], "hostNodeName": "node", "taskResultSynced": true}
    w-205987851: {"id": "w-205987851", "name": "w.a", "displayName": "a", "type": "TaskGroup", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:36Z", "finishedAt": "2026-12-26T04:48:45Z", "progress": "5/5", "resourcesDuration": {"cpu": 0, "memory": 21}, "nodeFlag": {}, "children": ["w-1836696120", "w-3987109583"]}
    w-222765470: {"id": "w-222765470", "name": "w.b", "displayName": "b", "type": "Retry", "templateName": "bad", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:45Z", "finishedAt": "2026-12-26T04:48:52Z", "progress": "3/3", "resourcesDuration": {"cpu": 0, "memory": 11}, "outputs": {"exitCode": "0"}, "children": ["w-123990477", "w-2951156729"]}
    w-239543089: {"id": "w-239543089", "name": "w.c", "displayName": "c", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:57Z", "finishedAt": "2026-12-26T04:49:01Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "outputs": {"exitCode": "0"}, "hostNodeName": "node", "taskResultSynced": true}
    w-256320708: {"id": "w-256320708", "name": "w.d", "displayName": "d", "type": "Skipped", "templateName": "ok", "templateScope": "local/w", "phase": "Skipped", "boundaryID": "w", "message": "when '3 == 7' evaluated false", "startedAt": "2026-12-26T04:47:54Z", "finishedAt": "2026-12-26T04:47:54Z", "nodeFlag": {}}
    w-2951156729: {"id": "w-2951156729", "name": "w.b.onExit", "displayName": "b.onExit", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:52Z", "finishedAt": "2026-12-26T04:48:56Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "nodeFlag": {"hooked": true}, "outputs": {"exitCode": "0"}, "children": ["w-239543089"], "hostNodeName": "node", "taskResultSynced": true}
    w-3635586449: {"id": "w-3635586449", "name": "w.onExit", "displayName": "w.onExit", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "startedAt": "2026-12-26T04:49:04Z", "finishedAt": "2026-12-26T04:49:10Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 4}, "nodeFlag": {"hooked": true}, "outputs": {"exitCode": "0"}, "hostNodeName": "node", "taskResultSynced": true}
    w-3987109583: {"id": "w-3987109583", "name": "w.a(1:y1.z)", "displayName": "a(1:y1.z)", "type": "Pod", "templateName": "ok", "templateScope": "local/w", "phase": "Succeeded", "boundaryID": "w", "startedAt": "2026-12-26T04:48:36Z", "finishedAt": "2026-12-26T04:48:43Z", "progress": "1/1", "resourcesDuration": {"cpu": 0, "memory": 6}, "outputs": {"exitCode": "0"}, "children": ["w-222765470"], "hostNodeName": "node", "taskResultSynced": true}
