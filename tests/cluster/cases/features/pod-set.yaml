# Members keep their order and are tried again, and main's outputs hold what a later member wrote.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  volumes: [{name: work, emptyDir: {}}]
  templates:
  - name: main
    steps:
    - - {name: good, template: good}
      - {name: bad, template: bad, continueOn: {failed: true}}
  - name: good
    containerSet:
      volumeMounts: [{name: work, mountPath: /work}]
      retryStrategy: {retries: 2, duration: 100ms}
      containers:
      - {name: last, image: busybox, command: [sh, -c, "printf c >>/work/order"], dependencies: [main]}
      - {name: main, image: busybox, command: [sh, -c, "printf b >>/work/order"], dependencies: [first]}
      - {name: first, image: busybox, command: [sh, -c, "printf a >>/work/order; grep aa /work/order"]}
    outputs:
      parameters: [{name: order, valueFrom: {path: /work/order}}]
  - name: bad
    containerSet:
      containers:
      - {name: a, image: busybox, command: ["true"], dependencies: [b]}
      - {name: b, image: busybox, command: [sh, -c, "exit 3"]}
