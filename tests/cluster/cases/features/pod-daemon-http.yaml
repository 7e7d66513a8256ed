# A daemon is ready before the next steps, which reach it with HTTP templates and an HTTP artifact.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: w
spec:
  entrypoint: main
  templates:
  - name: main
    steps:
    - - {name: server, template: server}
    - - name: found
        template: get
        arguments: {parameters: [{name: url, value: "http://{{steps.server.ip}}:8080/word"}]}
      - name: absent
        template: get
        continueOn: {failed: true}
        arguments: {parameters: [{name: url, value: "http://{{steps.server.ip}}:8080/none"}]}
      - name: load
        template: load
        arguments: {artifacts: [{name: word, http: {url: "http://{{steps.server.ip}}:8080/word"}}]}
  - name: server
    daemon: true
    container:
      image: busybox
      command: [sh, -c, "sleep 2; printf hello >/tmp/word; exec httpd -f -p 8080 -h /tmp"]
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
  - name: get
    inputs: {parameters: [{name: url}]}
    http: {url: "{{inputs.parameters.url}}"}
  - name: load
    inputs: {artifacts: [{name: word, path: /word}]}
    container: {image: busybox, command: [grep, hello, /word]}
