"""The fixed names among Argo's variables. The engine gives them their values, and lint checks a spec against them."""

from enum import StrEnum


class WorkflowVariable(StrEnum):
    """What follows `workflow.`."""

    NAME = "name"
    NAMESPACE = "namespace"
    UID = "uid"
    MAIN_ENTRYPOINT = "mainEntrypoint"
    SERVICE_ACCOUNT_NAME = "serviceAccountName"
    PRIORITY = "priority"
    SCHEDULED_TIME = "scheduledTime"
    STATUS = "status"
    DURATION = "duration"
    FAILURES = "failures"

    # These have further variables under them, such as `workflow.labels.team`.
    CREATION_TIMESTAMP = "creationTimestamp"
    PARAMETERS = "parameters"
    LABELS = "labels"
    ANNOTATIONS = "annotations"
    OUTPUTS = "outputs"


class StepVariable(StrEnum):
    """What follows `steps.NAME.` or `tasks.NAME.`, besides the outputs that the step's template declares."""

    ID = "id"
    STATUS = "status"
    STARTED_AT = "startedAt"
    FINISHED_AT = "finishedAt"
    HOST_NODE_NAME = "hostNodeName"
    IP = "ip"
    EXIT_CODE = "exitCode"
    RESULT = "outputs.result"


class LastRetryVariable(StrEnum):
    """What follows `lastRetry.`."""

    EXIT_CODE = "exitCode"
    STATUS = "status"
    DURATION = "duration"
    MESSAGE = "message"
