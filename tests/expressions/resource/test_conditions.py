from typing import Any

import pytest

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.resource.conditions import EvaluatedClause, Verdict, parse_resource_conditions

POD_REQUEST = {
    "kind": "Job",
    "metadata": {"generation": 2, "labels": {"a.b/c": "x"}, "creationTimestamp": "2024-01-01T00:00:00Z"},
    "spec": {"numbers": list(range(1000))},
    "status": {"ratio": 0.5, "unset": None, "conditions": [{"type": "Other"}, {"type": "Ready", "status": "True"}]},
}


def judge(success: str, failure: str, obj: dict[str, Any]) -> Verdict:
    conditions = parse_resource_conditions(success, failure)
    return conditions.judge(conditions.project(obj))


def test_failure_is_decided_first_and_explained() -> None:
    verdict = judge("status.succeeded > 0", "status.failed > 0", {"status": {"failed": 1, "succeeded": 1, "other": 1}})
    assert verdict == Verdict(
        "failed",
        "failure condition 'status.failed>0' evaluated true",
        (
            EvaluatedClause("failure", "status.failed>0", {"status.failed": 1}, True),
            EvaluatedClause("success", "status.succeeded>0", {"status.succeeded": 1}, True),
        ),
    )


@pytest.mark.parametrize(
    ("success", "failure", "obj", "outcome"),
    [
        ("a=1,b=1", "", {"a": 1}, "waiting"),
        ("a=1,b=1", "", {"a": 1, "b": 1}, "succeeded"),
        ("c=1", "a=1,b=1", {"b": 1}, "failed"),
        ("", "a=1", {}, "succeeded"),
        ("", "", {}, "succeeded"),
        # A clause in both conditions guards the others, however it is spelled.
        ("phase==end,state==ok", "phase in (end),state==bad", {"phase": "end", "state": "ok"}, "succeeded"),
        ("phase==end,state==ok", "phase=end,state==bad", {"phase": "end", "state": "bad"}, "failed"),
        ("phase==end,state==ok", "phase=end,state==bad", {"phase": "run", "state": "bad"}, "waiting"),
        ("phase==end,state==ok", "phase=end,state==bad,lost", {"phase": "end", "lost": 1}, "failed"),
        # With nothing to guard, Argo's reading stands.
        ("a=1,b=1", "a=1,b=1", {"b": 1}, "failed"),
    ],
)
def test_commas(success: str, failure: str, obj: dict[str, Any], outcome: str) -> None:
    assert judge(success, failure, obj).outcome == outcome


@pytest.mark.parametrize(
    ("success", "failure", "shared", "several", "reading"),
    [
        ("a=1", "", (), False, "No condition fails the step."),
        ("a=1", "a=2", (), False, "The step fails when 'a=2' holds."),
        ("a=1", "b>0, a=2", (), True, "The step fails when any one of 'a=2', 'b>0' holds."),
        ("a=1,b=1", "a=1,b=2", ("a=1",), True, "The step fails when 'a=1' holds and 'b=2' holds."),
    ],
)
def test_what_lint_is_told(success: str, failure: str, shared: tuple[str, ...], several: bool, reading: str) -> None:
    conditions = parse_resource_conditions(success, failure)
    assert conditions.shared_clauses == shared
    assert conditions.failure_has_several_clauses is several
    assert conditions.failure_reading == reading


def test_only_fields_that_are_read_and_present_are_projected() -> None:
    conditions = parse_resource_conditions(
        'metadata.labels["a.b/c"] == "x" && [1].all(spec, spec >= status.gone)',
        "status.conditions.0.type=a,status.unset",
    )
    assert conditions.project(POD_REQUEST) == {
        "metadata.labels.a\\.b/c": "x",
        "status.conditions.0.type": "Other",
        "status.unset": None,
    }


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ('status.conditions.exists(c, c.type == "Ready" && c.status == "True")', True),
        ('status.conditions.exists(c, c.status == "True")', True),
        ('status.conditions.all(c, c.status == "True")', False),
        ('status.conditions[5].type == "Ready"', False),
        ("status.unset.exists(x, x)", False),
        ("size(status.unset) >= 0", False),
        ('status.gone >= 1 || kind == "Job"', True),
        ("!(status.gone >= 1)", False),
        ("!has(status.gone) && has(status.ratio)", True),
        ("status.ratio >= 0 && status.ratio < metadata.generation", True),
        ('size(status) == 3 && status.ratio == 0.5 && "a.b/c" in metadata.labels', True),
        ('kind.matches("^J") && kind.endsWith("b") && kind + "s" in ["Jobs", 1] && type(kind) == string', True),
        ("spec.numbers.filter(n, n < 2).map(n, n * 2) == [0, 2] && spec.numbers.exists_one(n, n == 7)", True),
        ('timestamp(metadata.creationTimestamp) + duration("1h") > timestamp("2024-01-01T00:30:00Z")', True),
        ('timestamp(metadata.creationTimestamp).getHours("Asia/Tokyo") == 9', True),
        ('(kind == "Job" ? 7 / 2 : 0) == int("3")', True),
    ],
)
def test_cel(source: str, holds: bool) -> None:
    assert judge(source, "", POD_REQUEST).outcome == ("succeeded" if holds else "waiting")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("status.a >= 1, status.b", "as a selector, unexpected '='; as CEL, a syntax error at column 14"),
        ("status.phase == Done && status.a > 1", 'Done needs quotes, as in "Done" at column 17'),
        ("status.phase in [Done]", "Done needs quotes"),
        ("kind.encode()", "unsupported function encode"),
        ("spec.numbers.all(1, true)", "all takes a variable and an expression"),
        ("int{a: 1} == 1", "not supported"),
        ('"' + "\\n" * 60, "unclosed string"),
        ("a >= 1 && " * 500 + "true", "limit of 4,096 characters"),
    ],
)
def test_refused_when_parsed(source: str, reason: str) -> None:
    with pytest.raises(ExpressionError, match=f"^Invalid failure condition .*{reason}"):
        parse_resource_conditions("", source)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ('status.gone >= 1 && status.ratio >= "a"', 'cannot apply >= to 0.5 and "a" at column 21'),
        ("size(kind)", "expected true or false, got 3"),
        ('string(kind).__class__ == "a"', 'cannot read "__class__" from "Job"'),
        ('timestamp("now") >= timestamp("now")', "cannot apply timestamp"),
        ("size(bytes(99999999999)) >= 0", "cannot apply bytes"),
        ("spec.numbers.all(a, spec.numbers.all(b, spec.numbers.all(c, true))) || true", "steps"),
    ],
)
def test_refused_when_judged(source: str, reason: str) -> None:
    with pytest.raises(ExpressionError, match=reason):
        judge(source, "", POD_REQUEST)
