"""The Helm values that give Tiphys what Argo's controller has."""

import re

from tiphys.controller.kube.config.argo_settings import FLAGS, VARIABLES, Verdict, variable_of
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.switch.preflight.installation import Installation, Object
from tiphys.controller.switch.preflight.report import Report

_COPIED_FLAGS = ("--qps", "--burst", "--loglevel", "--executor-image-pull-policy")
_COPIED_OF_POD = ("imagePullSecrets", "nodeSelector", "tolerations", "affinity", "priorityClassName")
# What the chart sets in its own way, what is for Go, and what is for metrics over OTLP.
_NOT_COPIED = re.compile(
    r"ARGO_NAMESPACE|LEADER_ELECTION_.*|GO(MAXPROCS|MEMLIMIT|GC|DEBUG)|OTEL_(GO|METRIC|EXPORTER_OTLP_METRICS)_.*"
)
_OWN_VOLUMES, _OWN_PATHS = ("log", "scratch"), ("/tmp", "/var/lib/tiphys")
_OWNED_KEYS = re.compile(r"(.*\.)?(helm\.sh|kubernetes\.io|argoproj\.io|fluxcd\.io)/.*|app|checksum/.*")
_SECRET_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN|KEY|CRED|DSN|HEADERS", re.IGNORECASE)
_SECRET_VALUE = re.compile(r":[^\s/]*@(?!sha256)|(password|passwd|secret|token)[\"']?\s*[=:]\s*[^\s$]", re.IGNORECASE)
_CLOUD_IDENTITY = re.compile(r"eks\.amazonaws\.com/role-arn|iam\.gke\.io/.*|azure\.workload\.identity/client-id")

HIDDEN = "FILL-IN"


def values_for(installation: Installation, config: Config, report: Report) -> Object:
    command_line, pod = installation.command_line, installation.pod
    container, spec, metadata = command_line.container, pod["spec"], pod.get("metadata", {})
    watched = command_line.watched
    mounts = [each for each in container.get("volumeMounts", ()) if each["mountPath"] not in _OWN_PATHS]
    sidecars = [_without_secrets(each, installation, report) for each in spec["containers"] if each is not container]
    first = [_without_secrets(each, installation, report) for each in spec.get("initContainers", ())]
    mounted = {
        each["name"] for c in ({"volumeMounts": mounts}, *sidecars, *first) for each in c.get("volumeMounts", ())
    }
    for name in sorted(mounted.intersection(_OWN_VOLUMES)):
        report.differ(installation.subject, f"volumes.{name}", "the chart has a volume of that name, so rename this")
    for key in filter(_CLOUD_IDENTITY.fullmatch, installation.account_annotations):
        message = "Tiphys has its own service account, `tiphys`, so have this cloud identity trust that one too"
        report.differ(installation.subject, key, message)
    variables = [each for each in container.get("env", ()) if _is_copied(each["name"])]
    metrics = config.metrics_config
    values = {
        "configMap": {"name": command_line.configmap},
        "singleNamespace": bool(watched),
        "managedNamespace": "" if watched == command_line.namespace else watched,
        "databaseSecrets": sorted({*config.persistence.secrets, *config.synchronization.secrets}),
        "extraArgs": [f"{flag}={command_line.flags[flag]}" for flag in _COPIED_FLAGS if flag in command_line.flags],
        "extraEnv": _without_secrets({"env": variables}, installation, report)["env"],
        "extraEnvFrom": container.get("envFrom"),
        "extraVolumes": [each for each in spec.get("volumes", ()) if each["name"] in mounted],
        "extraVolumeMounts": mounts,
        "extraContainers": sidecars,
        "extraInitContainers": first,
        "serviceAccountAnnotations": _given_by_users(installation.account_annotations),
        "podAnnotations": _given_by_users(metadata.get("annotations", {})),
        "podLabels": _given_by_users(metadata.get("labels", {})),
        "metricsPort": metrics.port not in (0, 9090) and metrics.port,
        "monitoring": {} if metrics.secure else {"scheme": "http"},
        **{name: spec.get(name) for name in _COPIED_OF_POD},
    }
    return {name: value for name, value in values.items() if value}


def _is_copied(name: str) -> bool:
    is_of_no_use = name in VARIABLES and VARIABLES[name].verdict is not Verdict.HONOURED
    return not (is_of_no_use or _NOT_COPIED.fullmatch(name) or name in map(variable_of, FLAGS))


def _given_by_users(pairs: dict[str, str]) -> dict[str, str]:
    """Argo's own labels would have its Services select our pod, and have us take that pod for Argo's."""
    return {
        key: value for key, value in pairs.items() if not (_OWNED_KEYS.fullmatch(key) or _SECRET_VALUE.search(value))
    }


def _without_secrets(container: Object, installation: Installation, report: Report) -> Object:
    """The report ends up in tickets and in CI's logs."""

    def shown(name: str, value: str, where: str) -> str:
        is_named_so = _SECRET_NAME.search(name) and name not in VARIABLES and not value.startswith(("/", "$("))
        if not (value and (is_named_so or _SECRET_VALUE.search(value))):
            return value
        report.differ(installation.subject, where, f"it may hold a password, so the values say {HIDDEN}: fill it in")
        return HIDDEN

    def words(field: str) -> list[str]:
        given = container[field]
        flags = (each if each.startswith("-") and "=" not in each else "" for each in ["", *given])
        where = f"{container.get('name')}.{field}"
        return [
            shown("" if word.startswith("-") else flag, word, where) for flag, word in zip(flags, given, strict=False)
        ]

    variables = [
        each | ({"value": shown(each["name"], each["value"], each["name"])} if "value" in each else {})
        for each in container.get("env", ())
    ]
    changed = {field: words(field) for field in ("command", "args") if field in container}
    return container | changed | ({"env": variables} if "env" in container else {})
