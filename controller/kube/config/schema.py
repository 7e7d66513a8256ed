"""From the text of Argo's controller ConfigMap to checked settings."""

import difflib
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, inspect

from tiphys.controller.argo_database.settings import Synchronization
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.durations import UNITS, parse_nanoseconds
from tiphys.controller.kube.config.argo_settings import KEYS, Verdict
from tiphys.controller.kube.config.guards import Guards
from tiphys.controller.kube.config.metrics import MetricsConfig
from tiphys.controller.kube.config.workflow_defaults import WorkflowDefaults, faults_in
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Settings

_Count = Annotated[int, Meta(ge=0)]
# It is both a label's value and the end of the Lease's name.
_INSTANCE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")


class Broken(Exception):
    """The ConfigMap cannot be used. The message says why."""


class _Part(Struct, frozen=True, rename="camel"):
    pass


class Image(_Part, frozen=True):
    """An entry of `images`."""

    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)


class RateLimit(_Part, frozen=True):
    """`resourceRateLimit`."""

    limit: Annotated[float, Meta(gt=0, le=1e39)]
    burst: Annotated[int, Meta(gt=0, le=1 << 62)]


class ExecutorConfig(_Part, frozen=True):
    """`executor`: the settings of the helper containers."""

    image: str = ""
    image_pull_policy: Literal["", "Always", "IfNotPresent", "Never"] = ""
    resources: dict[str, Any] | None = None
    security_context: dict[str, Any] | None = None
    env: list[dict[str, Any]] | None = None


class WorkflowEvents(_Part, frozen=True):
    enabled: bool = True


class NodeEvents(WorkflowEvents, frozen=True):
    send_as_pod: bool = False


class PodRestarts(_Part, frozen=True):
    """`failedPodRestart`."""

    enabled: bool = False
    max_restarts: _Count = 3


class PodSpecLogStrategy(_Part, frozen=True):
    failed_pod: bool = False
    all_pods: bool = False


class RetentionPolicy(_Part, frozen=True):
    """How many finished Workflows of each phase to keep. As in Argo, one that is left out is 0."""

    completed: _Count = 0
    failed: _Count = 0
    errored: _Count = 0


class Config(Guards, frozen=True):
    """The controller's ConfigMap, with Argo's names and defaults."""

    workflow_defaults: WorkflowDefaults = field(default_factory=WorkflowDefaults)
    parallelism: _Count = 0
    namespace_parallelism: _Count = 0
    instance_id: str = field(default="", name="instanceID")
    resource_rate_limit: RateLimit | None = None
    executor: ExecutorConfig = ExecutorConfig()
    main_container: dict[str, Any] = field(default_factory=dict)
    images: dict[str, Image] = field(default_factory=dict)
    metrics_config: MetricsConfig = field(default_factory=MetricsConfig)
    node_events: NodeEvents = NodeEvents()
    workflow_events: WorkflowEvents = WorkflowEvents()
    artifact_repository: dict[str, Any] = field(default_factory=dict)
    failed_pod_restart: PodRestarts = PodRestarts()
    pod_gc_delete_delay_duration: str = field(default="5s", name="podGCDeleteDelayDuration")
    pod_gc_grace_period_seconds: _Count | None = field(default=None, name="podGCGracePeriodSeconds")
    pod_spec_log_strategy: PodSpecLogStrategy = PodSpecLogStrategy()
    retention_policy: RetentionPolicy | None = None
    synchronization: Synchronization = Synchronization()
    initial_delay: str = "0s"

    @property
    def initial_delay_seconds(self) -> float:
        return parse_nanoseconds(self.initial_delay) / UNITS["s"]

    def applied_to(self, settings: Settings) -> Settings:
        restarts = self.failed_pod_restart.max_restarts if self.failed_pod_restart.enabled else 0
        delay = parse_nanoseconds(self.pod_gc_delete_delay_duration) // UNITS["ms"]
        selector = to_plain(self.persistence.archive_label_selector) if self.persistence.archive else None
        return msgspec.structs.replace(
            settings, pod_restarts=restarts, pod_gc_delay=max(delay, 0), archive_selector=selector
        )


_SHAPE = inspect.type_info(Config)
_GUARDS = dict(zip(Guards.__struct_encode_fields__, Guards.__struct_fields__, strict=True))
# The guard that each word belongs to, so that one which is misspelt or at the wrong depth is not passed over.
_GUARD_WORDS = {key.lower(): key for key in _GUARDS} | {
    "templatereferencing": "workflowRestrictions",
    **dict.fromkeys(("archive", "archivelabelselector"), "persistence"),
}
# A misspelt field in one of these would delete Workflows, or keep locks apart from other controllers'.
_STRICT_KEYS = ("retentionPolicy", "synchronization")


def config_in(data: dict[str, str]) -> tuple[Config, list[str]]:
    """With what it holds that Tiphys refuses or does not know, each starting with its name. Raises `Broken`."""
    config, unsupported = _converted(document_in(data))
    if fault := next(_faults(config), None):
        raise Broken(fault)
    if "argoexec" in config.executor.image:  # As a ConfigMap that is taken over from Argo may well say.
        unsupported.append("executor.image (Argo's executor cannot serve Tiphys)")
        config = msgspec.structs.replace(config, executor=msgspec.structs.replace(config.executor, image=""))
    if SchemaCheck(config.main_container, "V1Container").texts_with_variables:
        unsupported.append("tags in mainContainer (they stay as written)")
    if config.workflow_defaults.spec.get("suspend"):
        unsupported.append("workflowDefaults.spec.suspend (so Workflows with no workflowTemplateRef do not start)")
    if config.kube_config is not None:
        unsupported.append("kubeConfig (so resource templates are refused)")
    if config.persistence.archive and not config.persistence.server:
        unsupported.append("persistence.archive (there is no database, so the Workflows that it covers are kept)")
    for key, database in (("persistence", config.persistence), ("synchronization", config.synchronization)):
        if database.refusal:
            unsupported.append(f"{key}.{database.refusal} (so what needs that database waits)")
    return config, unsupported


def with_guards_of(broken: dict[str, str], good: Config) -> tuple[Config, frozenset[str]]:
    """`good` with each guard that a broken ConfigMap sets, and the keys of the guards that cannot be read in it."""
    unreadable = set[str]()
    for key, text in broken.items():
        try:
            document = document_in({key: text})
        except Broken:
            document = None
        if not isinstance(document, dict):
            words = re.findall(r"""\b(\w+)["']? *:""", text) if key == "config" else [key]
            unreadable.update(filter(None, map(_guard_meant_by, words)))
            continue
        for name, value in document.items():
            if guard := _guard_meant_by(name):
                try:
                    setting = getattr(_converted({name: value})[0], _GUARDS[guard])
                except Broken:
                    unreadable.add(guard)
                else:
                    if setting != getattr(Guards(), _GUARDS[guard]):
                        good = msgspec.structs.replace(good, **{_GUARDS[guard]: setting})
    return good, frozenset(unreadable)


def has_guards(config: Config) -> bool:
    return any(getattr(config, name) != getattr(Guards(), name) for name in _GUARDS.values())


def _guard_meant_by(key: str) -> str:
    close = difflib.get_close_matches(key.lower(), _GUARD_WORDS, 1, 0.8)
    return _GUARD_WORDS[close[0]] if close else ""


def _converted(document: Any) -> tuple[Config, list[str]]:
    try:
        unsupported: list[str] = []
        config = msgspec.convert(_known(document, _SHAPE, "", unsupported), Config)
    except msgspec.ValidationError as error:
        raise Broken(str(error).replace("`$.", "`")) from error
    for path in unsupported:
        key = path.partition(".")[0]
        if meant := _guard_meant_by(key) or (key in _STRICT_KEYS and key):
            raise Broken(f"{path} is not a setting of Argo's, and may be a mistake in {meant}")
    return config, [path for path in unsupported if path not in KEYS or KEYS[path].verdict is Verdict.REFUSED]


def document_in(data: dict[str, str]) -> Any:
    """Argo takes either a key for each setting, or all of them in one document under `config`."""
    if "config" not in data:
        return {key: _value(key, text) for key, text in data.items()}
    if len(data) > 1:
        raise Broken(f"the key config must be the only one, but there is also {min(data.keys() - {'config'})}")
    return _value("config", data["config"]) or {}


def _value(key: str, text: str) -> Any:
    try:
        values = read_values(text.encode(), key)
    except UnreadableFile as error:
        raise Broken(str(error)) from error
    if len(values) > 1:
        raise Broken(f"{key} holds more than one document")
    return values[0][1] if values else None


def _known(value: Any, shape: inspect.Type, where: str, unsupported: list[str]) -> Any:
    """As Go reads it: a null is an absent field, a field's name has no case, and a number will do for a string."""
    match shape, value:
        case inspect.UnionType(types=(only, inspect.NoneType())), _:
            return _known(value, only, where, unsupported)
        case inspect.StructType(fields=fields), dict():
            shapes = {each.encode_name: each.type for each in fields}
            spellings = {name.lower(): name for name in shapes}
            given = {spellings.get(key.lower(), key): each for key, each in _without_nulls(value).items()}
            unsupported += [f"{where}{key}" for key in given if key not in shapes]
            return {k: _known(v, shapes[k], f"{where}{k}.", unsupported) for k, v in given.items() if k in shapes}
        case inspect.DictType(value_type=inner), dict():
            return {k: _known(v, inner, f"{where}{k}.", unsupported) for k, v in _without_nulls(value).items()}
        case inspect.ListType(item_type=inner) | inspect.VarTupleType(item_type=inner), list():
            return [_known(item, inner, where, unsupported) for item in value]
        case inspect.StrType(), int() | float():
            return msgspec.json.encode(value).decode()
    return value


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}


def _faults(config: Config) -> Iterator[str]:
    if not _INSTANCE.fullmatch(config.instance_id):
        yield f"instanceID: {config.instance_id[:100]!r} is not a valid label value"
    for key, container in (
        ("executor", msgspec.to_builtins(config.executor)),
        ("mainContainer", config.main_container),
    ):
        yield from (f"{key}.{fault}" for fault in SchemaCheck(container, "V1Container").errors)
    durations = {"podGCDeleteDelayDuration": config.pod_gc_delete_delay_duration, "initialDelay": config.initial_delay}
    for key, text in durations.items():
        try:
            parse_nanoseconds(text)
        except ValueError:
            yield f"{key}: {text[:100]!r} is not a duration"
    yield from (f"workflowDefaults.{fault}" for fault in faults_in(config.workflow_defaults, config.instance_id))
