"""A workflow for each seed: steps and DAGs, with their loops, conditions, hooks and references."""

import itertools
import json
import random
import re
from dataclasses import dataclass, field

from tests.harness.api import Object
from tests.harness.differential.generator import leaves, texts

LIBRARY = "LIBRARY"  # Stands for the name of the case's WorkflowTemplate, which each run has its own copy of.
_STEP_NAMES = ["a", "b-b", "c", "d"]
_OUTPUT_EXPRESSIONS = ["NAME", "NAME ?? 'absent'", "[NAME, 1]", "len(NAME) * 2e6", "{'k': NAME}"]
_RESULTS = ["", "", ".Succeeded", ".Failed", ".Errored", ".Skipped", ".Omitted"]


def generate(seed: int, is_real: bool) -> Object:
    """A case: the `workflow`'s spec and, if it refers to one, the `library`'s."""
    return _Author(random.Random(seed), is_real).case()


@dataclass
class _Earlier:
    """A step or task that later ones may read."""

    prefix: str
    name: str
    callee: Object
    loops: bool

    def declares(self, kind: str) -> bool:
        return bool(self.callee.get("outputs", {}).get(kind))

    def names(self) -> list[str]:
        """Of its variables."""
        found = ["status", "status", "startedAt"]
        runs_command = "container" in self.callee or "script" in self.callee
        if self.callee.get("daemon"):
            found += ["ip"] * 3
        elif runs_command:
            found += ["outputs.result"] * 3 + ([] if self.loops else ["exitCode", "id"])
        if self.declares("parameters"):
            found += ["outputs.parameters.out"] * 4 + ["outputs.parameters"] * self.loops
        return [f"{self.prefix}.{self.name}.{each}" for each in found]


@dataclass
class _Place:
    """What the steps of one template have in common."""

    templates: list[Object]  # The spec that holds it.
    depth: int
    prefix: str = "steps"
    inputs: list[str] = field(default_factory=list)


def _in_expression(variable: str) -> str:
    return variable.replace(".b-b", "['b-b']")


def _print_json(template: Object, text: str) -> None:
    main = template.get("container") or template.get("script") or {}
    for variable in main.get("env", ()):
        if variable["name"] == "PRINT":
            variable["value"] = text


class _Author:
    def __init__(self, dice: random.Random, is_real: bool) -> None:
        self._dice, self._is_real = dice, is_real
        self._own: list[Object] = []
        self._library: list[Object] = []
        self._numbers = itertools.count()
        self._steps_left = dice.randint(1, 3) if is_real else dice.randint(2, 6)
        self._has_mortal_daemon = False
        self._library_has_inline = False
        self._global_outputs: list[str] = []

    def case(self) -> Object:
        dice, top = self._dice, _Place(self._own, 0)
        entrypoint = self._composite(top) if self._chance(0.93) else self._leaf()
        values = {"word": dice.choice(texts.WORDS), "text": texts.literal(dice), "list": dice.choice(texts.LISTS)}
        values |= {
            "p": texts.literal(dice),
            "nested": "in {{workflow.name}}",
            "one": 1,
            "number": dice.choice([2, 2.5]),
        }
        spec: Object = {
            "entrypoint": self._named(self._own, entrypoint),
            "templates": self._own,
            "arguments": {"parameters": [{"name": name, "value": value} for name, value in values.items()]},
            "workflowMetadata": {"labels": {"team": "blue"}},
        }
        if self._is_real or self._chance(0.2):
            spec["podSpecPatch"] = "terminationGracePeriodSeconds: 2"
        self._add_hooks(spec, top, "workflow", ["{{workflow.status}}", *self._global_outputs])
        self._add_settings(spec)
        if "parameters.json" in json.dumps([spec, self._library]):  # In Argo, an expression would see its raw text.
            spec["arguments"]["parameters"] = [{"name": n, "value": v} for n, v in (values | {"nested": "-"}).items()]
        if not self._library and self._chance(0.12):
            return {"workflow": {"workflowTemplateRef": {"name": LIBRARY}}, "library": spec}
        return {"workflow": spec} | ({"library": {"templates": self._library}} if self._library else {})

    def _chance(self, share: float) -> bool:
        return self._dice.random() < share

    def _named(self, templates: list[Object], template: Object) -> str:
        template["name"] = f"t{next(self._numbers)}"
        templates.append(template)
        return template["name"]

    def _leaf(self, is_slow: bool = False) -> Object:
        return leaves.Leaf(self._dice, self._is_real, is_slow).write()

    def _add_settings(self, spec: Object) -> None:
        if self._chance(0.1):
            spec["podMetadata"] = {"labels": {"all": "pods"}, "annotations": {"note": texts.text(self._dice, [])}}
        if self._chance(0.08):
            spec["workflowMetadata"]["annotations"] = {"note": texts.text(self._dice, [])}
            spec["workflowMetadata"]["labelsFrom"] = {"word": {"expression": "workflow.parameters.word"}}
        if self._chance(0.06):
            spec["templateDefaults"] = {"container": {"env": [{"name": "BY", "value": "defaults"}]}}
        if self._chance(0.06):
            spec["parallelism"] = 2
        if self._chance(0.04):
            spec |= self._dice.choice([{"activeDeadlineSeconds": 600}, leaves.scheduling("workflow")])
        if self._chance(0.03) and not self._has_mortal_daemon:
            spec["retryStrategy"] = {"limit": 1}

    def _composite(self, place: _Place) -> Object:
        parameters = leaves.inputs(self._dice)
        is_dag = self._chance(0.5)
        inside = _Place(place.templates, place.depth + 1, "tasks" if is_dag else "steps")
        inside.inputs = leaves.input_variables(parameters)
        body, members = self._dag(inside) if is_dag else self._steps(inside)
        template = {"inputs": {"parameters": parameters}, **body}
        if self._chance(0.3) and (not is_dag or any(".outputs." in name for each in members for name in each.names())):
            members = [each for each in members if not is_dag or any(".outputs." in name for name in each.names())]
            template["outputs"] = self._outputs(members)
        if self._chance(0.08) and not self._has_mortal_daemon:
            template["retryStrategy"] = leaves.retry_strategy(self._dice, for_pods=False)
        if self._chance(0.06):
            template["parallelism"] = 2
        if self._chance(0.04):
            template |= leaves.scheduling("template")
        return template

    def _outputs(self, members: list[_Earlier]) -> Object:
        dice = self._dice
        member = dice.choice(members)
        # Argo's validation lets a DAG's outputs read only its tasks' outputs.
        name = dice.choice([each for each in member.names() if ".outputs." in each] or member.names())
        source = dice.choice(
            [{"parameter": f"{{{{{name}}}}}"}] * 4
            + [{"expression": form.replace("NAME", _in_expression(name))} for form in _OUTPUT_EXPRESSIONS]
            + [{"parameter": f"{{{{{name.replace('s.', '.', 1)}}}}}"}, {"parameter": f"is {{{{{name}}}}}"}]
        )
        if self._chance(0.3):
            source["default"] = texts.literal(dice)
        outputs: Object = {"parameters": [{"name": "out", "valueFrom": source}]}
        if member.declares("artifacts") and not member.loops:
            outputs["artifacts"] = [self._artifact_of(member, "art")]
        return outputs

    def _artifact_of(self, member: _Earlier, name: str) -> Object:
        source = f"{{{{{member.prefix}.{member.name}.outputs.artifacts.art}}}}"
        given = {"fromExpression": _in_expression(source[2:-2])} if self._chance(0.2) else {"from": source}
        return {"name": name, **given} | ({"optional": True} if self._chance(0.4) else {})

    def _count(self) -> int:
        count = self._dice.randint(1, max(min(self._steps_left, 4), 1))
        self._steps_left -= count
        return count

    def _steps(self, place: _Place) -> tuple[Object, list[_Earlier]]:
        groups: list[list[Object]] = []
        members: list[_Earlier] = []
        earlier: list[_Earlier] = []
        for name in _STEP_NAMES[: self._count()]:
            if not groups or self._chance(0.7):
                groups.append([])
                earlier = [*members]
            step, member = self._step(place, name, earlier)
            groups[-1].append(step)
            members.append(member)
        if place.depth == 1 and self._chance(0.05):
            db, stopper = self._mortal_daemon(place)
            groups = [[db], *groups[:1], [stopper], *groups[1:]]
        return {"steps": groups}, members

    def _dag(self, place: _Place) -> tuple[Object, list[_Earlier]]:
        dice = self._dice
        tasks: list[Object] = []
        members: list[_Earlier] = []
        uses_depends = self._chance(0.5)
        for name in _STEP_NAMES[: self._count()]:
            earlier = [each for each in members if self._chance(0.65)]
            task, member = self._step(place, name, earlier)
            if uses_depends:
                task.pop("continueOn", None)
                task["depends"] = dice.choice([" && ", " || "]).join(map(self._term, earlier))
            else:
                task["dependencies"] = [each.name for each in earlier]
            tasks.append(task)
            members.append(member)
        dag: Object = {"tasks": tasks}
        if place.depth == 1 and not uses_depends and self._chance(0.05):
            db, stopper = self._mortal_daemon(place)
            tasks += [db, stopper | {"dependencies": ["db"]}]
        elif self._chance(0.05):
            dag["target"] = dice.choice(members).name
        if self._chance(0.15):
            dag["failFast"] = False
        return {"dag": dag}, members

    def _term(self, member: _Earlier) -> str:
        results = _RESULTS + [".AnySucceeded", ".AllFailed"] * 2 * member.loops
        return "!" * self._chance(0.1) + member.name + self._dice.choice(results)

    def _mortal_daemon(self, place: _Place) -> tuple[Object, Object]:
        """A daemon, and the later step that makes it exit."""
        self._has_mortal_daemon = True
        db: Object = {"name": "db", "template": self._named(place.templates, leaves.daemon(self._dice, True))}
        if self._chance(0.3):
            db["continueOn"] = {"failed": True}
        return db, {"name": "stopper", "template": self._named(place.templates, leaves.daemon_stopper())}

    def _step(self, place: _Place, name: str, earlier: list[_Earlier]) -> tuple[Object, _Earlier]:
        step: Object = {"name": name}
        watches_running = self._chance(0.05)
        callee = self._callee(step, place, watches_running)
        names = [each for member in earlier for each in member.names()]
        variables = [f"{{{{{each}}}}}" for each in names] * 3 + place.inputs
        variables += [f"{{{{={_in_expression(each)}{tail}}}}}" for each in names for tail in ("", " ?? 'absent'")]
        items = self._add_loop(step, names)
        step["arguments"] = self._arguments(callee, items or variables, earlier)
        if self._chance(0.17):
            step["when"] = self._when(items or variables)
        if self._chance(0.3):
            step["continueOn"] = self._dice.choice([{"failed": True}, {"error": True}, {"failed": True, "error": True}])
        member = _Earlier(place.prefix, name, callee, bool(items))
        if member.declares("parameters") and place.depth == 1 and not items and self._chance(0.2):
            shared = callee["outputs"]["parameters"][0]["globalName"] = f"g{next(self._numbers)}"
            self._global_outputs.append(f"{{{{workflow.outputs.parameters.{shared}}}}}")
        if items and self._chance(0.9):  # Otherwise Argo fails on most loops, which then show nothing else.
            _print_json(callee, self._dice.choice(texts.LISTS[:-1]))
            if place.prefix == "steps":
                self._add_hooks(step, place, "", variables)
                return step, member
        own = [] if items else [f"{{{{{each}}}}}" for each in member.names() if each.endswith(("status", ".out"))]
        self._add_hooks(step, place, _in_expression(f"{place.prefix}.{name}"), own + variables, watches_running)
        return step, member

    def _callee(self, step: Object, place: _Place, is_slow: bool) -> Object:
        """Writes a template, and makes the step call it."""
        by_reference = self._chance(0.15)
        templates = self._library if by_reference else place.templates
        if self._steps_left > 0 and place.depth < 3 and not is_slow and self._chance(0.35):
            callee = self._composite(_Place(templates, place.depth))
        elif not is_slow and self._chance(0.07):
            callee = leaves.daemon(self._dice, is_mortal=False)
        else:
            callee = self._leaf(is_slow)
            if not by_reference and self._chance(0.15) and self._can_be_inline(callee, templates):
                step["inline"] = callee
                return callee
        name = self._named(templates, callee)
        step |= {"templateRef": {"name": LIBRARY, "template": name}} if by_reference else {"template": name}
        return callee

    def _can_be_inline(self, template: Object, templates: list[Object]) -> bool:
        """Not where Argo would evaluate its expressions with its holder's inputs, or confuse it with another."""
        if re.search(r"=[^}]*inputs|pod\.name", json.dumps(template)):
            return False
        if templates is self._library:
            is_first, self._library_has_inline = not self._library_has_inline, True
            return is_first
        return True

    def _add_loop(self, step: Object, names: list[str]) -> list[str]:
        """Returns the variables of its items."""
        dice = self._dice
        if not self._chance(0.15 if self._is_real else 0.25):
            return []
        variables = ["{{item}}", "{{item}}", "{{=item}}"]
        lists = [f"{{{{{name}}}}}" for name in names if ".outputs." in name]
        roll = dice.random()
        if roll < 0.45:
            step["withItems"] = dice.choice(texts.ITEMS)
            if isinstance(step["withItems"][0], dict):
                variables = ["{{item}}", "{{item.k}}", "{{item.k}}", "{{=item.k}}"]
        elif roll < 0.85:
            step["withParam"] = dice.choice([*lists * 2, "{{workflow.parameters.list}}", dice.choice(texts.LISTS)])
        else:
            step["withSequence"] = dice.choice(
                [{"count": "2"}, {"count": "0"}, {"start": "2", "end": "1"}, {"count": 1, "format": "n%02d"}]
            )
        return variables

    def _arguments(self, callee: Object, variables: list[str], earlier: list[_Earlier]) -> Object:
        inputs = callee.get("inputs", {})
        wanted = [each for each in inputs.get("parameters", ()) if each["name"] == "p"]
        given = [each for each in wanted if len(each) == 1 or self._chance(0.6)]
        arguments = {"parameters": [{"name": "p", "value": texts.text(self._dice, variables)} for _ in given]}
        makers = [each for each in earlier if each.declares("artifacts") and not each.loops]
        if inputs.get("artifacts") and makers:
            arguments["artifacts"] = [self._artifact_of(self._dice.choice(makers), "in")]
        return arguments

    def _when(self, variables: list[str]) -> str:
        dice = self._dice
        subject = dice.choice(variables or ["{{workflow.parameters.word}}"])
        comparisons = f"{subject} == a", f"'{subject}' != 'a'", f'"{subject}" == Succeeded'
        return dice.choice(["false", "false", "1 < 2", "{{=workflow.parameters.word in ['a', '7']}}", *comparisons])

    def _add_hooks(
        self, holder: Object, place: _Place, subject: str, variables: list[str], watches_running: bool = False
    ) -> None:
        """With no `subject`, whose status an expression could read, there is at most an exit hook."""
        phases = {"running": "Running"} if watches_running else {}
        if subject and self._chance(0.1):
            phases["ended"] = self._dice.choice(["Succeeded", "Succeeded", "Failed", "Error"])
        hooks = {name: self._hook(place, variables, f"{subject}.status == '{phase}'") for name, phase in phases.items()}
        if self._chance(0.18):
            has_expression = subject not in ("", "workflow") and self._chance(0.4)
            condition = self._dice.choice([f"{subject}.status == 'Succeeded'", f"{subject}.status != 'Succeeded'"])
            hook = self._hook(place, variables, condition if has_expression else "")
            if "template" in hook and not has_expression and self._chance(0.4):
                holder["onExit"] = hook["template"]
            else:
                hooks["exit"] = hook
        if hooks:
            holder["hooks"] = hooks

    def _hook(self, place: _Place, variables: list[str], expression: str) -> Object:
        by_reference = self._chance(0.1)
        templates = self._library if by_reference else place.templates
        nests = self._steps_left > 0 and self._chance(0.15)
        callee = self._composite(_Place(templates, 2)) if nests else self._leaf()
        name = self._named(templates, callee)
        hook: Object = {"templateRef": {"name": LIBRARY, "template": name}} if by_reference else {"template": name}
        hook["arguments"] = self._arguments(callee, variables, [])
        return hook | ({"expression": expression} if expression else {})
