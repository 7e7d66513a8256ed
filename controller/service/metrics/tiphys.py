"""Tiphys's own metrics, which Argo does not have."""

from tiphys.controller.service.metrics.instruments import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

events_appended = Counter("tiphys_events_appended_total", "Events made durable in the log.", "event")
events_waiting = Gauge("tiphys_events_waiting", "Events received or decided, and not yet durable.")
commit_time = Histogram("tiphys_commit_seconds", "Time to make a workflow's events durable.", _SECONDS)
fold_lag = Histogram("tiphys_fold_lag_seconds", "Time that an observation waited for its workflow.", _SECONDS)
reaction_time = Histogram("tiphys_reaction_seconds", "Time from an observation to its durable decisions.", _SECONDS)
log_size = Gauge("tiphys_log_size_bytes", "Size of the log, with its write-ahead file.")
log_room = Gauge("tiphys_log_free_bytes", "Free space on the log's volume.")
log_damaged = Gauge("tiphys_log_damaged", "Damaged streams and log files that are kept aside.", "what")
log_share_refusals = Counter(
    "tiphys_log_share_refusals_total", "Times that a namespace was over its share of the log.", "namespace", "outcome"
)

replicas = Gauge("tiphys_replicas", "Replicas that have a Lease, as this one sees them.")
shards_held = Gauge("tiphys_shards_held", "Shards of the workflows that this replica serves, out of 24.")
shard_moves = Counter("tiphys_shard_moves_total", "Shards that this replica took or gave up.", "move")

relists = Counter("tiphys_watch_relists_total", "Times that a watch lost its place and listed again.", "resource")
watch_failures = Counter("tiphys_watch_failures_total", "Lists and watches that failed.", "resource")
watch_gaps = Counter("tiphys_watch_gaps_total", "Changes to pods that a list found, since the watch had missed them.")
effect_failures = Counter("tiphys_effect_failures_total", "Effects that failed.", "effect", "transient")
events_dropped = Counter("tiphys_kubernetes_events_dropped_total", "Kubernetes Events that were never sent.")
quarantined = Gauge("tiphys_workflows_set_aside", "Workflows that a fault has stopped with no status to show it.")

workflow_time = Histogram(
    "tiphys_workflow_duration_seconds",
    "Time from a workflow's start to its end.",
    (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400),
    "namespace",
)
conditions = Counter("tiphys_conditions_total", "Conditions evaluated.", "namespace", "condition", "verdict")
retries = Counter("tiphys_retry_decisions_total", "What followed an attempt.", "namespace", "decision", "why")
pods_missing = Counter("tiphys_pods_missing_total", "Pods that went before they ended.", "namespace", "cause")
hooks_running = Gauge("tiphys_hooks_running", "Hooks and exit handlers under way.", "namespace", "hook")
hooks_finished = Counter("tiphys_hooks_finished_total", "Hooks and exit handlers ended.", "namespace", "hook", "phase")

custom_dropped = Counter("tiphys_declared_metrics_dropped_total", "Declared values refused or evicted.", "why")
