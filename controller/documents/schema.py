"""The fields that a document may have: ours from the structs of `model.spec`, Kubernetes' from `kubernetes.json`.

A shape is `[shape]` for a list, `{shape}` for a map, the name of a kind of scalar, or the name of an object.
After upgrading kubernetes_asyncio, rewrite `kubernetes.json` with `python -m tests.documents.kubernetes_schema`.
"""

import functools
import json
from importlib.resources import files

from msgspec import inspect

from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.spec.workflow import Spec

Objects = dict[str, dict[str, str]]  # For the name of each object, the shape of each of its fields.

# What each field that the structs leave as a plain mapping holds.
KUBERNETES_FIELDS = {
    "affinity": "V1Affinity",
    "container": "V1Container",
    "containers": "ContainerNode",
    "dnsConfig": "V1PodDNSConfig",
    "hostAliases": "V1HostAlias",
    "imagePullSecrets": "V1LocalObjectReference",
    "initContainers": "UserContainer",
    "labelSelector": "V1LabelSelector",
    "podDisruptionBudget": "V1PodDisruptionBudgetSpec",
    "podResources": "V1ResourceRequirements",
    "resourceClaims": "V1PodResourceClaim",
    "script": "Script",
    "securityContext": "V1PodSecurityContext",
    "sidecars": "UserContainer",
    "tolerations": "V1Toleration",
    "volumeClaimTemplates": "V1PersistentVolumeClaim",
    "volumeMounts": "V1VolumeMount",
    "volumes": "V1Volume",
}

POD_SPEC = "V1PodSpec"  # What a `podSpecPatch` is a part of.

# Argo's containers, each with the fields that it adds to Kubernetes'.
CONTAINER_KINDS = {
    "Script": {"source": "string"},
    "UserContainer": {"mirrorVolumeMounts": "boolean"},
    "ContainerNode": {"dependencies": "[string]"},
}

UNSUPPORTED_STORES = ("artifactory", "hdfs", "oss", "plugin")

# Argo's fields that the structs lack. They are reported as unsupported, not as unknown.
UNSUPPORTED_FIELDS = {
    "Spec": ("executorPlugins",),
    "Template": ("plugin",),
    "Location": UNSUPPORTED_STORES,
    "ArtifactSpec": (*UNSUPPORTED_STORES, "deleted"),
    "S3Encryption": ("kmsEncryptionContext",),
    "Outputs": ("exitCode", "result"),
    "ValueFrom": ("event",),
}

# The structs read any scalar as text; in these fields Argo accepts fewer types.
_NARROWER_TEXT = {
    **dict.fromkeys(("timeout", "pendingTimeout", "duration", "maxDuration", "cap"), "string"),
    **dict.fromkeys(("activeDeadlineSeconds", "limit", "factor", "count", "start", "end"), "intOrString"),
}
_VARIABLE = "{{...}}"  # Among a field's choices, any text with a variable.
_GC_STRATEGIES = f"|OnWorkflowCompletion|OnWorkflowDeletion|Never|{_VARIABLE}"
_SCALARS = {inspect.StrType: "string", inspect.IntType: "integer", inspect.BoolType: "boolean"}
_DOCUMENT = {"apiVersion": "string", "kind": "string", "metadata": "V1ObjectMeta", "status": "unchecked"}
_CRON_SPEC = {
    "workflowSpec": "Spec",
    "workflowMetadata": "V1ObjectMeta",
    "schedules": "[string]",
    "stopStrategy": "StopStrategy",
    "suspend": "boolean",
    **dict.fromkeys(("concurrencyPolicy", "schedule", "timezone", "when"), "string"),
    **dict.fromkeys(("failedJobsHistoryLimit", "successfulJobsHistoryLimit", "startingDeadlineSeconds"), "integer"),
}


@functools.cache
def objects() -> Objects:
    """The whole schema. Its roots are "Workflow" and "CronWorkflow"."""
    found: Objects = json.loads(files("tiphys.controller.documents").joinpath("kubernetes.json").read_bytes())
    found |= {name: found["V1Container"] | more for name, more in CONTAINER_KINDS.items()}
    found["Workflow"] = _DOCUMENT | {"spec": _shape(inspect.type_info(Spec), "spec", found)}
    found["CronWorkflow"] = _DOCUMENT | {"spec": "CronSpec"}
    found["CronSpec"] = _CRON_SPEC
    found["StopStrategy"] = {"expression": "string"}
    found["Template"]["outputs"] = "Outputs"
    found["Outputs"] = found["Parameters"]
    found["ArtifactGc"]["strategy"] = found["WorkflowArtifactGc"]["strategy"] = _GC_STRATEGIES
    return found


def is_choice(value: object, shape: str) -> bool:
    """Whether the value is one of the words in a shape such as `A|B`."""
    return (_VARIABLE if isinstance(value, str) and OPEN in value else value) in shape.split("|")


def _shape(declared: inspect.Type, field: str, found: Objects) -> str:
    """The shape of a field's declared type. Adds the structs within that type to `found`."""
    match declared:
        case inspect.StructType(cls=struct, fields=fields):
            if struct.__name__ not in found:
                found[struct.__name__] = {}  # A template may hold itself.
                found[struct.__name__] = {f.encode_name: _shape(f.type, f.encode_name, found) for f in fields}
            return struct.__name__
        case inspect.UnionType(types=(only, inspect.NoneType())):
            return _shape(only, field, found)
        case inspect.ListType(item_type=item):
            return f"[{_shape(item, field, found)}]"
        case inspect.DictType(value_type=inspect.AnyType()) if field in KUBERNETES_FIELDS:
            return KUBERNETES_FIELDS[field]
        case inspect.DictType(value_type=value):
            return f"{{{_shape(value, field, found)}}}"
        case inspect.LiteralType(values=values):
            return "|".join(map(str, values))
        case inspect.CustomType():
            return _NARROWER_TEXT.get(field, "text")
    return _SCALARS.get(type(declared), "any")
