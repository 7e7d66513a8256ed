"""Argo's controller metrics, with its names, types, labels and buckets."""

from tiphys.controller.service.metrics.instruments import Counter, Gauge, Histogram

PREFIX = "argo_workflows_"
QUEUE = "workflow_queue"
PANIC = "OperationPanic"
# OpenTelemetry's, which Argo gets wherever it names none.
DEFAULT_BUCKETS = (0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000)

_CALLS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 180)
_WAITS = (0.1, 0.5, 1, 5, 10, 30, 60, 180)
_REQUEST = ("kind", "verb", "status_code")
_LOCK = ("type", "storage", "lock_name", "namespace")
_TEMPLATE = ("name", "namespace", "cluster_scope")

workflows = Gauge(PREFIX + "gauge", "Workflows in the cluster, by phase.", "phase")
workflow_phases = Counter(PREFIX + "total_count", "Workflows that have entered each phase.", "phase", "namespace")
workflow_conditions = Gauge(PREFIX + "workflow_condition", "Workflows with and without running pods.", "type", "status")
template_phases = Counter(
    PREFIX + "workflowtemplate_triggered_total", "Workflows with a workflowTemplateRef, by phase.", *_TEMPLATE, "phase"
)
template_runtime = Histogram(
    PREFIX + "workflowtemplate_runtime", "Seconds run by workflows of a template.", DEFAULT_BUCKETS, *_TEMPLATE
)

pods = Gauge(PREFIX + "pods_gauge", "Pods of unfinished nodes, by phase.", "phase")
pod_phases = Counter(PREFIX + "pods_total_count", "Pods that have entered each phase.", "phase", "namespace")
pods_pending = Counter(PREFIX + "pod_pending_count", "Pods that began to wait, by reason.", "reason", "namespace")
pod_restarts = Counter(
    PREFIX + "pod_restarts_total", "Pods that were made again before they started.", "reason", "condition", "namespace"
)
pods_missing = Counter(PREFIX + "pod_missing", "Pods that went before they ended.", "node_phase", "recently_started")

locks_held = Gauge(PREFIX + "locks_held", "Holders of each lock.", *_LOCK)
locks_pending = Gauge(PREFIX + "locks_pending", "Waiters for each lock.", *_LOCK)
locks_taken = Counter(PREFIX + "locks_taken_total", "Times that each lock was taken.", *_LOCK)

operations = Histogram(
    PREFIX + "operation_duration_seconds", "Time to decide and commit, for one workflow.", (5, 10, 15, 20, 25, 30)
)
queue_adds = Counter(PREFIX + "queue_adds_count", "Times that a workflow had watch events to handle.", "queue_name")
queue_depth = Gauge(PREFIX + "queue_depth_gauge", "Workflows with watch events waiting.", "queue_name")
queue_duration = Histogram(PREFIX + "queue_duration", "Seconds to handle a workflow's events.", _CALLS, "queue_name")
queue_latency = Histogram(PREFIX + "queue_latency", "Seconds that events waited.", (1, 5, 20, 60, 180), "queue_name")
queue_retries = Counter(PREFIX + "queue_retries", "Effects that had to be tried again.", "queue_name")
workers_busy = Gauge(PREFIX + "workers_busy_count", "Workflows that are deciding or committing.", "worker_type")

requests = Counter(PREFIX + "k8s_request_total", "Requests to the API server.", *_REQUEST)
request_duration = Histogram(PREFIX + "k8s_request_duration", "Seconds that requests took.", _CALLS, *_REQUEST)
limiter_waits = {
    "client": Histogram(PREFIX + "client_rate_limiter_latency", "Seconds waited for --qps.", (0.01, *_WAITS)),
    "resource": Histogram(
        PREFIX + "resource_rate_limiter_latency", "Seconds waited for resourceRateLimit.", (0, *_WAITS)
    ),
}

cron_triggers = Counter(PREFIX + "cronworkflows_triggered_total", "Runs of each CronWorkflow.", "name", "namespace")
cron_policies = Counter(
    PREFIX + "cronworkflows_concurrencypolicy_triggered",
    "Runs that a concurrencyPolicy forbade or replaced.",
    "name",
    "namespace",
    "concurrency_policy",
)

errors = Counter(PREFIX + "error_count", "Errors of the controller, by cause.", "cause")
is_leader = Gauge(PREFIX + "is_leader", "1 if this controller is the one that acts.")
log_messages = Counter(PREFIX + "log_messages", "Lines that the controller has logged.", "level")
version = Counter(PREFIX + "version", "The build of this controller.", "version", "platform")
