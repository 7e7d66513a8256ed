# A step fails twice with an exit code that is worth retrying, and a hook announces its success.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: retry-and-hook
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: fetch
            template: flaky
            hooks:
              fetched:
                expression: steps.fetch.status == "Succeeded"
                template: say
                arguments:
                  parameters: [{name: text, value: the download is in}]
        - - name: report
            template: say
            arguments:
              parameters: [{name: text, value: "got {{steps.fetch.outputs.result}}"}]

    - name: flaky
      retryStrategy:
        limit: 3
        expression: lastRetry.exitCode == "75"
        backoff: {duration: 1s}
      script:
        image: busybox
        command: [sh]
        source: |
          if [ {{retries}} -lt 2 ]; then
            echo "the server is busy" >&2
            exit 75
          fi
          echo "42 rows"

    - name: say
      inputs:
        parameters: [{name: text}]
      container:
        image: busybox
        command: [echo, "{{inputs.parameters.text}}"]
