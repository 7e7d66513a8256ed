# promtool test rules grafana/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a restart is no outage, and Argo's leader is not ours
    interval: 1m
    input_series:
      - {series: 'argo_workflows_is_leader{job="t"}', values: 1x5 stale _x2 1x5 stale}
      - {series: 'tiphys_log_size_bytes{job="t"}', values: 9x5 stale _x2 9x5 stale}
      - {series: 'argo_workflows_is_leader{job="argo"}', values: 1x30}
    alert_rule_test:
      - {alertname: TiphysDown, eval_time: 5m}
      - {alertname: TiphysDown, eval_time: 8m}
      - {alertname: TiphysDown, eval_time: 12m}
      - {alertname: TiphysDown, eval_time: 19m}
      - alertname: TiphysDown
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Tiphys controller is acting.
              runbook: docs/how-to/monitor.md#tiphysdown
              runs_url: https://localhost:8443/?phase=Running

  - name: a standby alone
    interval: 1m
    input_series:
      - {series: 'argo_workflows_is_leader{job="t"}', values: 0x10}
      - {series: 'tiphys_log_size_bytes{job="t"}', values: 9x10}
    alert_rule_test:
      - {alertname: TiphysDown, eval_time: 4m}
      - alertname: TiphysDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Tiphys controller is acting.
              runbook: docs/how-to/monitor.md#tiphysdown
              runs_url: https://localhost:8443/?phase=Running

  - name: idle, then busy, then stuck
    interval: 1m
    input_series:
      - {series: 'tiphys_events_waiting', values: 0x10 40x30}
      - {series: 'tiphys_events_appended_total{event="NodeChanged"}', values: 5x10 6+100x10 1006x20}
      - {series: 'tiphys_events_appended_total{event="WorkflowAdmitted"}', values: 1x40}
    alert_rule_test:
      - {alertname: TiphysStalled, eval_time: 9m}
      - {alertname: TiphysStalled, eval_time: 20m}
      - alertname: TiphysStalled
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Events are waiting, and none reaches the log.
              runbook: docs/how-to/monitor.md#tiphysstalled
              runs_url: https://localhost:8443/?phase=Running

  - name: a hiccup, then an outage; the ConfigMap is optional
    interval: 1m
    input_series:
      - {series: 'tiphys_watch_failures_total{resource="pods"}', values: 0 0+4x3 12x15 14+2x20}
      - {series: 'tiphys_watch_failures_total{resource="configmaps"}', values: 0+2x40}
    alert_rule_test:
      - {alertname: TiphysWatchFailing, eval_time: 5m}
      - {alertname: TiphysWatchFailing, eval_time: 13m}
      - {alertname: TiphysWatchFailing, eval_time: 25m}
      - alertname: TiphysWatchFailing
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: critical, resource: pods}
            exp_annotations:
              summary: Tiphys cannot watch pods.
              runbook: docs/how-to/monitor.md#tiphyswatchfailing
              runs_url: https://localhost:8443/?phase=Running

  - name: the volume fills
    interval: 1m
    input_series:
      - {series: 'tiphys_log_size_bytes', values: 80x20 90x20}
      - {series: 'tiphys_log_free_bytes', values: 20x20 10x20}
    alert_rule_test:
      - {alertname: TiphysLogFillingUp, eval_time: 20m}
      - {alertname: TiphysLogFillingUp, eval_time: 30m}
      - alertname: TiphysLogFillingUp
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The log takes 90% of the room that it has.
              runbook: docs/how-to/monitor.md#tiphyslogfillingup
              runs_url: https://localhost:8443/

  - name: damage shows until it is deleted
    interval: 1m
    input_series:
      - {series: 'tiphys_log_damaged{what="files"}', values: 0x20}
      - {series: 'tiphys_log_damaged{what="streams"}', values: 0x4 2x9 0x5}
    alert_rule_test:
      - {alertname: TiphysLogDamaged, eval_time: 4m}
      - alertname: TiphysLogDamaged
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Part of the log was damaged, and is kept aside.
              runbook: docs/how-to/monitor.md#tiphyslogdamaged
              runs_url: https://localhost:8443/
      - {alertname: TiphysLogDamaged, eval_time: 16m}

  - name: a namespace stays over its share of the log
    interval: 1m
    input_series:
      - {series: 'tiphys_log_share_refusals_total{namespace="a",outcome="new workflow waits"}', values: 1+6x20}
      - {series: 'tiphys_log_share_refusals_total{namespace="b",outcome="workflow waits"}', values: 3x20}
    alert_rule_test:
      - {alertname: TiphysNamespaceOverLogShare, eval_time: 4m}
      - alertname: TiphysNamespaceOverLogShare
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations:
              summary: Namespace a has used up its share of the log.
              runbook: docs/how-to/monitor.md#tiphysnamespaceoverlogshare
              runs_url: https://localhost:8443/?namespace=a

  - name: a pod that is refused for good is its author's matter
    interval: 1m
    input_series:
      - {series: 'tiphys_effect_failures_total{effect="publish",transient="true"}', values: 0+2x20}
      - {series: 'tiphys_effect_failures_total{effect="create_pod",transient="false"}', values: 0+2x20}
    alert_rule_test:
      - {alertname: TiphysEffectsFailing, eval_time: 10m}
      - alertname: TiphysEffectsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, effect: publish, transient: "true"}
            exp_annotations:
              summary: publish keeps failing.
              runbook: docs/how-to/monitor.md#tiphyseffectsfailing
              runs_url: https://localhost:8443/?phase=Running

  - name: a few slow reactions, then mostly slow ones
    interval: 1m
    input_series:
      - {series: 'tiphys_reaction_seconds_bucket{le="5"}', values: 0+95x20 1910+10x25}
      - {series: 'tiphys_reaction_seconds_bucket{le="10"}', values: 0+100x46}
      - {series: 'tiphys_reaction_seconds_bucket{le="+Inf"}', values: 0+100x46}
    alert_rule_test:
      - {alertname: TiphysSlow, eval_time: 20m}
      - {alertname: TiphysSlow, eval_time: 30m}
      - alertname: TiphysSlow
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over a tenth of reactions take more than 5 seconds.
              runbook: docs/how-to/monitor.md#tiphysslow
              runs_url: https://localhost:8443/?phase=Running

  - name: a rule that raised, of which only the next hour hears
    interval: 1m
    input_series:
      - {series: 'tiphys_workflows_set_aside', values: 0x80}
      - {series: 'argo_workflows_error_count{cause="OperationPanic"}', values: 0x5 1x75}
    alert_rule_test:
      - {alertname: TiphysFault, eval_time: 5m}
      - {alertname: TiphysFault, eval_time: 70m}
      - alertname: TiphysFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A fault in Tiphys has stopped a workflow.
              runbook: docs/how-to/monitor.md#tiphysfault
              runs_url: https://localhost:8443/?phase=Error

  - name: a workflow that stays set aside
    interval: 1m
    input_series:
      - {series: 'tiphys_workflows_set_aside', values: 0x5 1x75}
      - {series: 'argo_workflows_error_count{cause="OperationPanic"}', values: 0x5 1x75}
    alert_rule_test:
      - {alertname: TiphysFault, eval_time: 5m}
      - alertname: TiphysFault
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A fault in Tiphys has stopped a workflow.
              runbook: docs/how-to/monitor.md#tiphysfault
              runs_url: https://localhost:8443/?phase=Error

  - name: a replica's shards are taken over, and later are not
    interval: 1m
    input_series:
      - {series: 'tiphys_shards_held{job="t", instance="a"}', values: 12x5 24x5 12x10}
      - {series: 'tiphys_shards_held{job="t", instance="b"}', values: 12x4 stale}
    alert_rule_test:
      - {alertname: TiphysShardsUnserved, eval_time: 11m}
      - alertname: TiphysShardsUnserved
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: t}
            exp_annotations:
              summary: No replica serves some of the workflows.
              runbook: docs/how-to/monitor.md#tiphysshardsunserved
              runs_url: https://localhost:8443/?phase=Running
