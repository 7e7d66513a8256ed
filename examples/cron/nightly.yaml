# A run at 03:30 in Berlin each night: kubectl create -f examples/cron/nightly.yaml
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nightly
spec:
  schedules: ["30 3 * * *"]
  timezone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  workflowSpec:
    entrypoint: report
    templates:
      - name: report
        container:
          image: busybox
          command: [echo, "The report for {{workflow.scheduledTime}}"]
