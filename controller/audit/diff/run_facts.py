"""All that is compared of one run, gathered from its events."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Any

from tiphys.controller.audit.history import History
from tiphys.controller.audit.timing.run_timing import timing_of
from tiphys.controller.model import names
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LockKind, LocksAwaited
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadConfigMap
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.pods import INIT, WAIT, Pod
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import Node

_ALIAS = r"redacted-\d+"  # A redacted export numbers these as they come.


def mapping(value: Any) -> dict[str, Any]:
    """An invalid spec is logged too, so any part may have any shape."""
    return value if isinstance(value, dict) else {}


def by_name(value: Any) -> dict[str, dict[str, Any]]:
    return {str(each.get("name")): each for each in value if isinstance(each, dict)} if isinstance(value, list) else {}


class RunFacts:
    """After a manual retry, it has the latest spec, and each node as it last ran."""

    def __init__(self, history: History, now: int | None = None) -> None:
        self.run = history.run
        self.is_recorded = self.run.info.stream.origin == names.RECORDER_ORIGIN
        self.state = history.state()
        self.timing = timing_of(history, now)
        self.spec = mapping(self.state.workflow.spec)
        self.config_map_values: dict[tuple[str, str], str | None] = {}  # By name and key. None is a missing one.
        self.images: dict[str, dict[str, str]] = defaultdict(dict)  # As written, by node and container.
        self.image_ids: dict[str, dict[str, str]] = defaultdict(dict)
        self._reads: dict[int, ReadConfigMap] = {}
        self._pod_names: set[str] = set()
        self._steps_by_node: dict[str, dict[str, dict[str, Any]]] = {}
        for entry in history.entries():
            self._add(entry)
        for node in self.state.nodes.values() if self.is_recorded else ():
            self._add_config_map_inputs(node)

    def _add(self, entry: e.Entry) -> None:
        match entry.event:
            case OperationRequested(operation=ReadConfigMap() as read):
                self._reads[entry.seq] = read
            case OperationDone(request=request, answer=answer, error="") if asked := self._reads.get(request):
                self.config_map_values[asked.name, asked.key] = answer
            case LocksAwaited(lock=lock, limit=limit) if lock.kind is LockKind.SEMAPHORE:
                self.config_map_values[lock.name, lock.key] = str(limit)
            case e.PodRequested(node, name, request):
                self._pod_names.add(name)
                containers = by_name(request.spec.get("initContainers")) | by_name(request.spec.get("containers"))
                self.images[node] = {key: str(each["image"]) for key, each in containers.items() if each.get("image")}
            case e.PodObserved(node, pod):
                self._add_image_ids(node, pod)
            case PodSeen(node, name, pod):
                self._pod_names.add(name)
                self._add_image_ids(node, pod)

    def _add_image_ids(self, node: str, pod: Pod) -> None:
        for container in pod.containers:
            if container.image_id and container.name not in (INIT, WAIT):
                self.image_ids[node][container.name] = container.image_id

    def _add_config_map_inputs(self, node: Node) -> None:
        for value in node.inputs:
            if source := mapping(mapping(value.value_from).get("configMapKeyRef")):
                self.config_map_values[str(source.get("name")), str(source.get("key"))] = value.value

    @cached_property
    def arguments(self) -> dict[str, dict[str, Any]]:
        """The workflow's parameters, as written."""
        return by_name(mapping(self.spec.get("arguments")).get("parameters"))

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Their values. One that was to come from a ConfigMap, and is not in the log, is None."""
        return {
            name: self.state.parameters.get(name, each.get("value", each.get("default")))
            for name, each in self.arguments.items()
        }

    @cached_property
    def _templates(self) -> dict[str, dict[str, dict[str, Any]]]:
        specs = {"": self.spec} | self.state.workflow_templates
        return {key: by_name(mapping(spec).get("templates")) for key, spec in specs.items()}

    def template_of(self, node: Node) -> dict[str, Any]:
        """As written. It is empty if the log does not have it, as with a `templateRef` that Argo ran."""
        node = node.caller
        if not node.template:
            return mapping(self.step_of(node).get("inline"))
        if self.is_recorded and (seen := recorded_of(self.state).nodes[node.name]):
            base = mapping(mapping(self.state.workflow.written).get("workflowTemplateRef")).get("name")
            scope, _, owner = (seen.scope or "").partition("/")
            if seen.template_ref or (scope in ("namespaced", "cluster") and owner != base):
                return {}
        return self._templates.get(node.position.workflow_template, {}).get(node.template, {})

    def step_of(self, node: Node) -> dict[str, Any]:
        """The step or task that called it, as written."""
        if node.boundary is None or not node.position.step:
            return {}
        return self._steps_of(node.boundary).get(node.position.step, {})

    def _steps_of(self, boundary: Node) -> dict[str, dict[str, Any]]:
        if boundary.name not in self._steps_by_node:
            template = self.template_of(boundary)
            groups = template["steps"] if isinstance(template.get("steps"), list) else []
            lists = (mapping(template.get("dag")).get("tasks"), *groups)
            self._steps_by_node[boundary.name] = {key: step for each in lists for key, step in by_name(each).items()}
        return self._steps_by_node[boundary.name]

    def masked(self, text: str) -> str:
        """With a variable in place of whatever differs in every run, such as its name."""
        pattern, variables = self._identity
        return pattern.sub(lambda found: self._variable_for(found[0], variables), text)

    def _variable_for(self, text: str, variables: dict[str, str]) -> str:
        if text in variables:
            return variables[text]
        if text in self._pod_names or text in self._node_ids or re.fullmatch(_ALIAS, text):
            return "{{id}}"
        return text.replace(self.state.workflow.name, "{{workflow.name}}", 1)

    @cached_property
    def _node_ids(self) -> set[str]:
        nodes = self.state.nodes.values()
        return {name for node in nodes for name in (node.id, self.state.pod_name(node.template, node.id))}

    @cached_property
    def _identity(self) -> tuple[re.Pattern[str], dict[str, str]]:
        workflow = self.state.workflow
        values = {
            workflow.annotations.get(names.SCHEDULED_TIME_ANNOTATION, ""): "{{time}}",
            workflow.created: "{{time}}",
            workflow.uid: "{{workflow.uid}}",
            workflow.name: "{{workflow.name}}",
        }
        variables = {value: variable for value, variable in values.items() if value}
        generated = rf"{re.escape(workflow.name)}-(?:[\w-]+?-)?\d+"  # A node's ID or a pod's name.
        literal = map(re.escape, sorted(variables, key=len, reverse=True))
        return re.compile(rf"(?<![^\W_])(?:{'|'.join([generated, _ALIAS, *literal])})(?![^\W_])"), variables
