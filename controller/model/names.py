"""Argo's names for nodes, pods and labels. Its CLI and UI compute them too, so they cannot differ."""

import re

ARGO = "workflows.argoproj.io/"
API_VERSION = "argoproj.io/v1alpha1"

WORKFLOW_LABEL = ARGO + "workflow"
COMPLETED_LABEL = ARGO + "completed"
PHASE_LABEL = ARGO + "phase"
ON_EXIT_LABEL = ARGO + "on-exit"
INSTANCE_LABEL = ARGO + "controller-instanceid"
ARCHIVING_LABEL = ARGO + "workflow-archiving-status"
ARCHIVING_PENDING, ARCHIVING_DONE = "Pending", "Archived"
CRON_LABEL = ARGO + "cron-workflow"
WORKFLOW_TEMPLATE_LABEL = ARGO + "workflow-template"
CLUSTER_WORKFLOW_TEMPLATE_LABEL = ARGO + "cluster-workflow-template"
TEMPLATE_LABELS = (WORKFLOW_TEMPLATE_LABEL, CLUSTER_WORKFLOW_TEMPLATE_LABEL)
CRON_COMPLETED_LABEL = "cronworkflows.argoproj.io/completed"

NODE_NAME_ANNOTATION = ARGO + "node-name"
NODE_ID_ANNOTATION = ARGO + "node-id"
POD_NAME_FORMAT_ANNOTATION = ARGO + "pod-name-format"
DISPLAY_NAME_ANNOTATION = ARGO + "display-name"
SCHEDULED_TIME_ANNOTATION = ARGO + "scheduled-time"
LAST_SCHEDULE_ANNOTATION = "cronworkflows.argoproj.io/last-used-schedule"
DEFAULT_RETRIES_ANNOTATION = "tiphys.dev/default-retries"
ARTIFACT_FINALIZER = ARGO + "artifact-gc"
ARCHIVE_FINALIZER = "tiphys.dev/archive"
HEAD_ANNOTATION = "tiphys.dev/log-head"

# The kinds of process that write streams.
CONTROLLER_ORIGIN = "controller"
LOCAL_ORIGIN = "local"
RECORDER_ORIGIN = "recorder"
CRON_ORIGIN = "cron"  # The controller, too, for its CronWorkflows.

EXIT_HOOK = "exit"

_POD_PREFIX_LENGTH = 242
_LABEL_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DOMAIN_PART}(\.{_DOMAIN_PART})*/)?{_LABEL_NAME}")
_LABEL_VALUE = re.compile(rf"({_LABEL_NAME})?")


def node_id(workflow: str, node: str) -> str:
    if node == workflow:
        return workflow
    digest = 0x811C9DC5  # 32-bit FNV-1a.
    for byte in node.encode():
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return f"{workflow}-{digest}"


def pod_name(workflow: str, template: str, node_id: str, version: str = "v2") -> str:
    if node_id == workflow or version == "v1":
        return node_id
    prefix = f"{workflow}-{template}" if template else workflow
    return prefix[:_POD_PREFIX_LENGTH] + node_id.removeprefix(workflow)


def hook_name(node: str, hook: str) -> str:
    return f"{node}.onExit" if hook == EXIT_HOOK else f"{node}.hooks.{hook}"


def workflow_template_key(name: str, cluster_scope: bool) -> str:
    """A WorkflowTemplate or ClusterWorkflowTemplate, as a node's `templateScope` names it."""
    return f"{'cluster' if cluster_scope else 'namespaced'}/{name}"


def is_label_key(text: str) -> bool:
    return bool(_LABEL_KEY.fullmatch(text))


def is_label_value(text: str) -> bool:
    return bool(_LABEL_VALUE.fullmatch(text))


def template_label(name: str, cluster_scope: bool) -> dict[str, str]:
    """For a Workflow with this `workflowTemplateRef`. A template's name may be too long for a label."""
    key = CLUSTER_WORKFLOW_TEMPLATE_LABEL if cluster_scope else WORKFLOW_TEMPLATE_LABEL
    return {key: name} if is_label_value(name) else {}


def instance_selector(instance: str) -> str:
    """The label selector for the objects that a controller with this `instanceID` serves."""
    return f"{INSTANCE_LABEL}={instance}" if instance else f"!{INSTANCE_LABEL}"
