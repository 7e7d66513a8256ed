# Critical means that no workflow can advance. A workflow's own failure is no alert.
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
      - alert: TiphysStalled
        expr: >-
          min_over_time(tiphys_events_waiting[3m])
          * (sum without (event) (increase(tiphys_events_appended_total[3m])) == bool 0) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Events are waiting, and none reaches the log.
          runbook: docs/how-to/monitor.md#tiphysstalled
      - alert: TiphysWatchFailing
        expr: rate(tiphys_watch_failures_total{resource=~"workflows|pods"}[3m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Tiphys cannot watch {{ $labels.resource }}.
          runbook: docs/how-to/monitor.md#tiphyswatchfailing
      - alert: TiphysLogFillingUp
        expr: tiphys_log_size_bytes / (tiphys_log_size_bytes + tiphys_log_free_bytes) > 0.85
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The log takes {{ $value | humanizePercentage }} of the room that it has.
          runbook: docs/how-to/monitor.md#tiphyslogfillingup
      - alert: TiphysLogDamaged
        expr: sum without (what) (tiphys_log_damaged) > 0
        labels: {severity: warning}
        annotations:
          summary: Part of the log was damaged, and is kept aside.
          runbook: docs/how-to/monitor.md#tiphyslogdamaged
      - alert: TiphysNamespaceOverLogShare
        expr: sum by (namespace) (rate(tiphys_log_share_refusals_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ $labels.namespace }} has used up its share of the log.
          runbook: docs/how-to/monitor.md#tiphysnamespaceoverlogshare
      - alert: TiphysEffectsFailing
        expr: rate(tiphys_effect_failures_total{transient="true"}[3m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.effect }} keeps failing."
          runbook: docs/how-to/monitor.md#tiphyseffectsfailing
      - alert: TiphysSlow
        expr: histogram_quantile(0.9, rate(tiphys_reaction_seconds_bucket[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of reactions take more than 5 seconds.
          runbook: docs/how-to/monitor.md#tiphysslow
      - alert: TiphysFault
        expr: >-
          tiphys_workflows_set_aside
          + ignoring (cause) increase(argo_workflows_error_count{cause="OperationPanic"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A fault in Tiphys has stopped a workflow.
          runbook: docs/how-to/monitor.md#tiphysfault
      - alert: TiphysShardsUnserved
        expr: sum by (job) (tiphys_shards_held) < 24
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica serves some of the workflows.
          runbook: docs/how-to/monitor.md#tiphysshardsunserved
