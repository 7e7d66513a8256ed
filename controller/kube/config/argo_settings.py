"""What becomes of each setting of Argo's controller, from v3.6 to v4.1.2.

The controller and `tiphys preflight` go by these tables, and docs/reference/argo-settings.md is written from them.
"""

from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    HONOURED = "Honoured"
    SERVER = "Argo Server's"
    NO_MEANING = "No meaning"
    REFUSED = "Refused"


class Setting(NamedTuple):
    verdict: Verdict
    note: str = ""
    harmless: tuple[str, ...] = ()  # The values of a refused one that ask for nothing, besides the empty one.


Table = dict[str, Setting]


def _honoured(names: str, note: str = "") -> Table:
    return dict.fromkeys(names.split(), Setting(Verdict.HONOURED, note))


def _of_server(names: str) -> Table:
    return dict.fromkeys(names.split(), Setting(Verdict.SERVER))


def _no_meaning(names: str, note: str) -> Table:
    return dict.fromkeys(names.split(), Setting(Verdict.NO_MEANING, note))


def _refused(names: str, note: str, *harmless: str) -> Table:
    return dict.fromkeys(names.split(), Setting(Verdict.REFUSED, note, harmless))


_FALSE = ("false", "False", "FALSE", "f", "F", "0")
_RETRIES = "Tiphys retries until it succeeds, at most 10 s apart."

# A key covers all that is under it, except for the fields that are listed too.
KEYS: Table = {
    **_honoured(
        "artifactRepository disableAgentPodCreation executor failedPodRestart images initialDelay instanceID "
        "mainContainer metricsConfig namespace namespaceParallelism nodeEvents parallelism persistence "
        "podGCDeleteDelayDuration podGCGracePeriodSeconds podSpecLogStrategy resourceRateLimit retentionPolicy "
        "synchronization workflowDefaults workflowEvents workflowRestrictions"
    ),
    **_of_server("columns links navColor sso synchronization.enableAPI"),
    **_no_meaning("executor.args executor.name", "Tiphys does not run Argo's executor."),
    **_no_meaning("initlessPod", "Tiphys adds `init` and `wait` only to the pods that need them."),
    **_no_meaning(
        "telemetryConfig metricsConfig.disableLegacy metricsConfig.temporality",
        "What Argo v4.1.2 serves to Prometheus does not change either.",
    ),
    **_no_meaning("metricsConfig.ignoreErrors", "A scrape has no errors to ignore."),
    **_no_meaning("persistence.reconnectionConfig synchronization.reconnectionConfig", _RETRIES),
    **_no_meaning("synchronization.semaphoreLimitCacheSeconds", "A limit is read only while something waits."),
    **_refused("artifactDrivers", "A workflow with a plugin artifact fails validation."),
    **_refused("kubeConfig", "Resource templates end in Error."),
    **_refused(
        "persistence.postgresql.azureToken synchronization.postgresql.azureToken",
        "The database is not used, so what needs it waits.",
    ),
}

FLAGS: Table = {
    **_honoured(
        "--burst --configmap --context --executor-image-pull-policy --kubeconfig --log-format --loglevel "
        "--managed-namespace --namespace --namespaced"
    ),
    **_honoured("--executor-image", "It must name Tiphys's image, and an `argoexec` image is refused."),
    **_honoured("--qps", "The default is no limit, where Argo's is 20."),
    **_no_meaning(
        "--cron-workflow-workers --pod-cleanup-workers --workflow-archive-workers --workflow-ttl-workers "
        "--workflow-workers",
        "Tiphys has no pools of workers to size.",
    ),
    **_no_meaning("--disable-compression --gloglevel --request-timeout", "Tiphys does not use Go's Kubernetes client."),
    **_refused("--executor-plugins --workflow-level-executor-plugins", "Plugins are not run.", *_FALSE),
    **_refused(
        "--as --as-group --as-uid --certificate-authority --client-certificate --client-key --cluster "
        "--insecure-skip-tls-verify --password --proxy-url --server --tls-server-name --token --user --username",
        "Give the address and the credentials in a kubeconfig.",
    ),
}

# The flags that need no value.
SWITCHES = (
    *("--disable-compression", "--executor-plugins", "--insecure-skip-tls-verify", "--namespaced"),
    "--workflow-level-executor-plugins",
)
# kubectl's flags, for which Argo reads no `ARGO_*` variable.
CLIENT_FLAGS = frozenset(
    {"--context", "--disable-compression", "--kubeconfig", "--namespace", "--request-timeout"}
    | {name for name, setting in FLAGS.items() if setting == FLAGS["--server"]}
)

VARIABLES: Table = {
    **_honoured(
        "ALWAYS_OFFLOAD_NODE_STATUS ARCHIVED_WORKFLOW_GC_PERIOD ARGO_REMOVE_PVC_PROTECTION_FINALIZER "
        "DISABLE_MAX_RECURSION HEALTHZ_AGE MAX_WORKFLOW_SIZE OFFLOAD_NODE_STATUS_TTL POD_NAMES "
        "RETRY_HOST_NAME_LABEL_KEY SKIP_WORKFLOW_DURATION_ESTIMATION TRANSIENT_ERROR_PATTERN "
        "WF_DEL_PROPAGATION_POLICY WORKFLOW_GC_PERIOD WORKFLOW_USER_OVERRIDE_ALLOWLIST"
    ),
    **_honoured("LEADER_ELECTION_DISABLE", "Leave it unset, since the Lease also tells whether the log is current."),
    **_of_server(
        "ARGO_ARTIFACT_SERVER ARGO_SERVER_MAX_ARTIFACT_UPLOAD_BYTES ARGO_SERVER_METRICS_AUTH "
        "CI_ONLY_DISABLE_ARTIFACT_SERVER_CHECKS DISABLE_VALUE_LIST_RETRIEVAL_KEY_PATTERN FEEDBACK_MODAL "
        "FIRST_TIME_USER_MODAL GRPC_MESSAGE_SIZE IP_KEY_FUNC_HEADERS NEW_VERSION_MODAL SSO_DELEGATE_RBAC_TO_NAMESPACE"
    ),
    **_no_meaning(
        "ALL_POD_CHANGES_SIGNIFICANT CRON_SYNC_PERIOD DEFAULT_REQUEUE_TIME INDEX_WORKFLOW_SEMAPHORE_KEYS "
        "INFORMER_WRITE_BACK MAX_OPERATION_TIME RECENTLY_DELETED_POD_DURATION RECENTLY_STARTED_POD_DURATION "
        "SEMAPHORE_NOTIFY_DELAY TASK_RESULT_TIMEOUT_DURATION",
        "Tiphys acts on each watch event, and has none of Argo's queues and caches to tune.",
    ),
    **_no_meaning(
        "ARGO_AGENT_CPU_LIMIT ARGO_AGENT_MEMORY_LIMIT ARGO_AGENT_PATCH_RATE ARGO_AGENT_TASK_WORKERS",
        "There is no agent. The pod of an `http` template has `executor.resources`.",
    ),
    **_no_meaning("ARGO_POD_STATUS_CAPTURE_FINALIZER", "Pods have a finalizer unless you give `--no-finalizer`."),
    **_no_meaning("ARGO_PPROF ARGO_TRACE", "Tiphys has no such debugging."),
    **_no_meaning(
        "ARGO_PROGRESS_FILE_TICK_DURATION ARGO_PROGRESS_PATCH_TICK_DURATION",
        "Progress is read every 2 s at first, and every 30 s later.",
    ),
    **_no_meaning("CACHE_GC_AFTER_NOT_HIT_DURATION", "It counts only with `CACHE_GC_PERIOD`."),
    **_no_meaning("EVENT_AGGREGATION_WITH_ANNOTATIONS", "Tiphys does not aggregate Events."),
    **_no_meaning(
        "GZIP_IMPLEMENTATION WORKFLOW_COMPRESSION_ALGORITHM WORKFLOW_COMPRESSION_LEVEL",
        "Tiphys reads nodes in any of Argo's algorithms, and writes gzip, which every version of Argo reads.",
    ),
    **_no_meaning(
        "LEADER_ELECTION_IDENTITY LEADER_ELECTION_LEASE_DURATION LEADER_ELECTION_RENEW_DEADLINE "
        "LEADER_ELECTION_RETRY_PERIOD",
        "The log gives the identity. A controller that cannot renew its Lease pauses, and does not exit.",
    ),
    **_no_meaning("OPERATION_DURATION_METRIC_BUCKET_COUNT", "Set the buckets in `metricsConfig.modifiers`."),
    **_no_meaning("PROMETHEUS_LEGACY_NAME_VALIDATION_SCHEME", "Metrics always have such names."),
    **_no_meaning("RETRY_BACKOFF_DURATION RETRY_BACKOFF_FACTOR RETRY_BACKOFF_STEPS", _RETRIES),
    **_no_meaning("WATCH_CONTROLLER_SEMAPHORE_CONFIGMAPS", "Tiphys watches only its own ConfigMap, and always does."),
    **_no_meaning("WORKFLOW_ESTIMATION_DB_QUERY_TIMEOUT_SECONDS", "A workflow waits at most 1 s for its estimate."),
    **_refused("BUBBLE_ENTRY_TEMPLATE_ERR", "An error in the entrypoint always ends the workflow.", "true"),
    **_refused("CACHE_GC_PERIOD", "Tiphys deletes no `memoize` entries.", "0", "0s"),
    **_refused("EXPRESSION_TEMPLATES", "Tiphys cannot turn off `{{=...}}` expressions.", "true"),
}

# In `executor.env`, or in a step's own container.
EXECUTOR_VARIABLES: Table = {
    **_honoured("ARGO_DEBUG_PAUSE_AFTER ARGO_DEBUG_PAUSE_BEFORE"),
    **_no_meaning(
        "ARTIFACT_S3_UPLOAD_PART_SIZE_MIB ARTIFACT_S3_UPLOAD_THREADS EXECUTOR_RETRY_BACKOFF_DURATION "
        "EXECUTOR_RETRY_BACKOFF_FACTOR EXECUTOR_RETRY_BACKOFF_JITTER EXECUTOR_RETRY_BACKOFF_STEPS "
        "REMOVE_LOCAL_ART_PATH WAIT_CONTAINER_STATUS_CHECK_INTERVAL",
        "Tiphys does not run Argo's executor.",
    ),
    **_no_meaning("RESOURCE_STATE_CHECK_INTERVAL", "A resource template watches its object."),
}


def variable_of(flag: str) -> str:
    """Empty if Argo reads none for it."""
    return "" if flag in CLIENT_FLAGS else "ARGO_" + flag.removeprefix("--").replace("-", "_").upper()


def refusal_of(table: Table, name: str, value: str) -> str:
    """Empty unless it is refused with this value, which is left out since it may be a password."""
    setting = table[name]
    if setting.verdict is not Verdict.REFUSED or value in ("", *setting.harmless):
        return ""
    return f"{name} is not supported. {setting.note}"
