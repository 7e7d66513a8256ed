"""Templates that call no others. Each container runs `stand-ins/probe`, whose variables say how it ends."""

import random

from tests.harness.api import Object
from tests.harness.differential.generator import texts

IMAGE = "probe"
CONFIG_MAP = "values"
CONFIG_MAP_DATA = {"text": 'two\n"lines"\n', "a": "", "prod": "{{workflow.name}}"}
SHARED_VOLUME = {
    "name": "shared",
    "hostPath": {"path": "/var/lib/shared/{{workflow.uid}}", "type": "DirectoryOrCreate"},
}
_SHARED_MOUNT = {"name": "shared", "mountPath": "/shared"}

_LOCAL_VARIABLES = [
    "{{pod.name}}",
    "{{node.name}}",
    "{{=steps.name}}{{=tasks.name}}",
    "{{workflow.parameters.nested}}",
    "{{=pod.name}}",
    "{{=inputs.parameters.absent}}",
]
_RETRY_VARIABLES = [
    "{{retries}}",
    "{{lastRetry.exitCode}}",
    "{{lastRetry.status}}",
    "{{lastRetry.message}}",
    "{{=asInt(retries) + 1}}",
]
_RETRY_EXPRESSIONS = [
    "lastRetry.status == 'Failed'",
    "asInt(lastRetry.exitCode) > 1",
    "lastRetry.message matches 'exit code 1'",
    "retries == '0'",
    "false",
]


def container(role: str = "", **variables: str) -> Object:
    env = [{"name": name, "value": value} for name, value in (variables | ({"ROLE": role} if role else {})).items()]
    return {"image": IMAGE, "command": ["/probe"], "env": env}


def retry_strategy(dice: random.Random, for_pods: bool) -> Object:
    strategy: Object = {"limit": dice.choice([0, 1, 1, "1", 2] if for_pods else [1])}
    if dice.random() < 0.1:
        strategy["limit"] = "{{workflow.parameters.one}}"
    if dice.random() < 0.4:
        strategy["retryPolicy"] = dice.choice(["Always", "OnError", "OnFailure", "OnTransientError"])
    if dice.random() < 0.25:
        strategy["expression"] = dice.choice(_RETRY_EXPRESSIONS if for_pods else _RETRY_EXPRESSIONS[::3])
    if dice.random() < 0.08:
        strategy["backoff"] = {"duration": "1"}
    return strategy


def inputs(dice: random.Random) -> list[Object]:
    """`p`, and sometimes a `q` whose default reads it."""
    if dice.random() < 0.3:
        return []
    first: Object = {"name": "p"}
    if dice.random() < 0.6:
        first[dice.choice(["default", "default", "value"])] = texts.text(dice, [])
    elif dice.random() < 0.15:
        source = {"name": CONFIG_MAP, "key": dice.choice(["text", "{{workflow.parameters.word}}"])}
        first["valueFrom"] = {"configMapKeyRef": source, "default": texts.literal(dice)}
    if dice.random() < 0.75:
        return [first]
    default = dice.choice(
        [
            "{{inputs.parameters.p}}",
            "{{=inputs.parameters.p == 'prod' ? 'careful' : 'fast'}}",
            "{{=len(inputs.parameters.p)}}",
            "<{{inputs.parameters.p}}>",
        ]
    )
    return dice.sample([first, {"name": "q", "default": default}], 2)


def input_variables(parameters: list[Object]) -> list[str]:
    """No expression computes with `q`, since Argo would give it the raw text of `q`'s default."""
    variables = [f"{{{{inputs.parameters.{each['name']}}}}}" for each in parameters] * 3
    expressions = ["inputs.parameters['p']", "toJson(inputs.parameters.p)", "inputs.parameters.absent ?? 'none'"]
    return variables + [f"{{{{={each}}}}}" for each in expressions if parameters]


def scheduling(level: str) -> Object:
    """Fields that a pod inherits, with values that say from where."""
    return {
        "tolerations": [{"key": level, "operator": "Exists"}],
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": [level]}],
    }


def daemon(dice: random.Random, is_mortal: bool) -> Object:
    if not is_mortal:
        retry = {"retryStrategy": {"limit": 1}} if dice.random() < 0.2 else {}
        return {"daemon": True, "container": container("daemon"), **retry}
    main = container("mortal-daemon", EXIT=dice.choice(["0", "1"])) | {"volumeMounts": [_SHARED_MOUNT]}
    return {"daemon": True, "container": main, "volumes": [SHARED_VOLUME]}


def daemon_stopper() -> Object:
    return {"container": container("daemon-stopper") | {"volumeMounts": [_SHARED_MOUNT]}, "volumes": [SHARED_VOLUME]}


class Leaf:
    """Writes one template. `is_real` adds what only a real kubelet can show."""

    def __init__(self, dice: random.Random, is_real: bool, is_slow: bool = False) -> None:
        self._dice, self._is_real, self._is_slow = dice, is_real, is_slow
        self._template: Object = {"inputs": {"parameters": inputs(dice)}}
        self._variables = [*input_variables(self._template["inputs"]["parameters"]) * 2, *_LOCAL_VARIABLES]
        if len(self._template["inputs"]["parameters"]) < 2:  # Argo would paste `p` into `q`'s JSON without escaping it.
            self._variables.append("{{inputs.parameters}}")

    def write(self) -> Object:
        if self._chance(0.07) and not self._is_slow:
            source = {"supplied": {}, "default": texts.text(self._dice, [])}
            supplied = [{"name": "out", "valueFrom": source}] * self._chance(0.4)
            return self._template | {"suspend": {"duration": "0"}, "outputs": {"parameters": supplied}}
        if self._chance(0.22):
            self._template["retryStrategy"] = retry_strategy(self._dice, for_pods=True)
            self._variables += _RETRY_VARIABLES * 2
        main = self._main()
        self._add_outputs(main)
        self._add_input_artifact(main)
        self._add_pod_fields(main)
        if self._chance(0.08):
            self._keep_from_starting(main)
        return self._template | self._body(main)

    def _chance(self, share: float) -> bool:
        return self._dice.random() < share

    def _text(self) -> str:
        return texts.text(self._dice, self._variables)

    def _main(self) -> Object:
        dice = self._dice
        codes = ["0"] * 9 + ["1", "2", "64"]
        if "retryStrategy" in self._template:
            codes = ["0", "1", "2", "{{=retries == '0' ? 1 : 0}}", "{{=retries == '0' ? 2 : 0}}"]
        printed = dice.choice(texts.LISTS) if self._chance(0.4) else self._text()
        main = container("slow" * self._is_slow, EXIT=dice.choice(codes), PRINT=printed, WRITE=self._text())
        main["args"] = [self._text() for _ in range(dice.randrange(3))]
        if self._chance(0.1):
            del main["command"]
        if self._chance(0.15):
            main["workingDir"] = dice.choice(["/tmp", "/made/by/the/runtime"])
        if self._chance(0.15):
            main["securityContext"] = {"runAsUser": 1000}
        return main

    def _add_outputs(self, main: Object) -> None:
        outputs: Object = {}
        if self._chance(0.45):
            source = {"path": "/tmp/out/absent" if self._is_real and self._chance(0.2) else "/tmp/out/text"}
            if self._chance(0.35):
                source["default"] = texts.literal(self._dice)
            outputs["parameters"] = [{"name": "out", "valueFrom": source}]
            main["args"] += ["{{outputs.parameters.out.path}}"] * self._chance(0.2)
        if self._chance(0.3 if self._is_real else 0.15):
            outputs["artifacts"] = [{"name": "art", "path": self._dice.choice(["/tmp/out", "/tmp/out/text"])}]
            if self._is_real and self._chance(0.3):
                outputs["artifacts"][0]["archive"] = {self._dice.choice(["none", "zip"]): {}}
        self._template["outputs"] = outputs

    def _add_input_artifact(self, main: Object) -> None:
        if not self._chance(0.35 if self._is_real else 0.15):
            return
        artifact: Object = {"name": "in", "path": self._dice.choice(["/in", "/in/deep/er", "/work/in"])}
        artifact |= {"raw": {"data": f"data {self._text()}"}} if self._chance(0.5) else {"optional": True}
        if self._chance(0.3):
            artifact |= {"mode": self._dice.choice([0o600, 0o755]), "recurseMode": self._chance(0.5)}
        if artifact["path"] == "/work/in":
            self._template["volumes"] = [{"name": "work", "emptyDir": {}}]
            main["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
        self._template["inputs"]["artifacts"] = [artifact]

    def _add_pod_fields(self, main: Object) -> None:
        template = self._template
        if self._chance(0.15):
            labels = {"word": "{{workflow.parameters.word}}"}
            template["metadata"] = {"labels": labels, "annotations": {"note": self._text()}}
        if self._chance(0.1):
            template["podSpecPatch"] = '{"containers": [{"name": "main", "env": [{"name": "BY", "value": "patch"}]}]}'
        if self._chance(0.07):
            template["sidecars"] = [{"name": "side", "mirrorVolumeMounts": self._chance(0.5), **container("daemon")}]
        if self._chance(0.07):
            template["initContainers"] = [{"name": "first", **container(EXIT=self._dice.choice("001"))}]
        if self._chance(0.05):
            template |= self._dice.choice([{"activeDeadlineSeconds": "300"}, {"timeout": "5m"}, scheduling("leaf")])
        if self._chance(0.04):
            cache = {"configMap": {"name": "{{workflow.name}}"}}
            template["memoize"] = {"key": f"k{self._dice.randrange(10**6)}", "cache": cache}
        if self._chance(0.04):
            template["synchronization"] = {"mutexes": [{"name": "{{workflow.name}}"}]}

    def _keep_from_starting(self, main: Object) -> None:
        faults = [
            {"resources": {"requests": {"memory": "64Mi"}, "limits": {"memory": "32Mi"}}},
            {"volumeMounts": [{"name": "undeclared", "mountPath": "/undeclared"}]},
        ]
        if self._is_real:
            faults += [{"command": ["no-such-program"]}, {"command": ["/etc/os-release"]}]
        main |= self._dice.choice(faults)

    def _body(self, main: Object) -> Object:
        roll = self._dice.random()
        if roll < 0.6:
            return {"container": main}
        if roll < 0.85:
            return {"script": main | {"source": f"source {self._text()}"}}
        # A set keeps its outputs and artifacts in a volume that all its members mount.
        self._template["inputs"].pop("artifacts", None)
        self._template["outputs"].pop("artifacts", None)
        members = [{"name": "main", **main}]
        if self._chance(0.7):
            members.append({"name": "before", **container()})
            members[0]["dependencies"] = ["before"]
        return {"containerSet": {"containers": self._dice.sample(members, len(members))}}
