# Critical means that no workflow can advance. A workflow's own failure is no alert.
# Each `runs_url` is where `kubectl port-forward` puts the web app. The Helm chart puts `server.url` in its place.
groups:
  - name: tiphys
    rules:
      - alert: TiphysDown
        # Argo's controller has the first metric too, and must not stand in for ours.
        expr: sum(argo_workflows_is_leader and on (job, instance) tiphys_log_size_bytes or vector(0)) < 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Tiphys controller is acting.
          runbook: docs/how-to/monitor.md#tiphysdown
          runs_url: https://localhost:8443/?phase=Running
      - alert: TiphysStalled
        expr: >-
          min_over_time(tiphys_events_waiting[3m])
          * (sum without (event) (increase(tiphys_events_appended_total[3m])) == bool 0) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Events are waiting, and none reaches the log.
          runbook: docs/how-to/monitor.md#tiphysstalled
          runs_url: https://localhost:8443/?phase=Running
      - alert: TiphysWatchFailing
        expr: rate(tiphys_watch_failures_total{resource=~"workflows|pods"}[3m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Tiphys cannot watch {{ $labels.resource }}.
          runbook: docs/how-to/monitor.md#tiphyswatchfailing
          runs_url: https://localhost:8443/?phase=Running
      - alert: TiphysLogFillingUp
        expr: tiphys_log_size_bytes / (tiphys_log_size_bytes + tiphys_log_free_bytes) > 0.85
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The log takes {{ $value | humanizePercentage }} of the room that it has.
          runbook: docs/how-to/monitor.md#tiphyslogfillingup
          runs_url: https://localhost:8443/
      - alert: TiphysLogDamaged
        expr: sum without (what) (tiphys_log_damaged) > 0
        labels: {severity: warning}
        annotations:
          summary: Part of the log was damaged, and is kept aside.
          runbook: docs/how-to/monitor.md#tiphyslogdamaged
          runs_url: https://localhost:8443/
      - alert: TiphysNamespaceOverLogShare
        expr: sum by (namespace) (rate(tiphys_log_share_refusals_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ $labels.namespace }} has used up its share of the log.
          runbook: docs/how-to/monitor.md#tiphysnamespaceoverlogshare
          runs_url: https://localhost:8443/?namespace={{ $labels.namespace }}
      - alert: TiphysEffectsFailing
        expr: rate(tiphys_effect_failures_total{transient="true"}[3m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.effect }} keeps failing."
          runbook: docs/how-to/monitor.md#tiphyseffectsfailing
          runs_url: https://localhost:8443/?phase=Running
      - alert: TiphysSlow
        expr: histogram_quantile(0.9, rate(tiphys_reaction_seconds_bucket[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of reactions take more than 5 seconds.
          runbook: docs/how-to/monitor.md#tiphysslow
          runs_url: https://localhost:8443/?phase=Running
      - alert: TiphysFault
        expr: >-
          tiphys_workflows_set_aside
          + ignoring (cause) increase(argo_workflows_error_count{cause="OperationPanic"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A fault in Tiphys has stopped a workflow.
          runbook: docs/how-to/monitor.md#tiphysfault
          runs_url: https://localhost:8443/?phase=Error
      - alert: TiphysShardsUnserved
        expr: sum by (job) (tiphys_shards_held) < 24
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica serves some of the workflows.
          runbook: docs/how-to/monitor.md#tiphysshardsunserved
          runs_url: https://localhost:8443/?phase=Running
