import json

import msgspec.inspect as types
import pytest

from tiphys.controller.model.events import codec
from tiphys.controller.model.events import workflow as events
from tiphys.controller.model.spec.base import Text

AWKWARD = 'é "quoted" \\ \n \x00 \u2028 🙂 {{tag}}'


def filled(kind: types.Type):
    """A value with no field left at its default, so that a kind added later is tested with no change here."""
    match kind:
        case types.StructType():
            return kind.cls(**{field.name: filled(field.type) for field in kind.fields})
        case types.UnionType():
            return filled(kind.types[0])
        case types.VarTupleType():
            return (filled(kind.item_type),)
        case types.ListType():
            return [filled(kind.item_type)]
        case types.DictType():
            return {AWKWARD: filled(kind.value_type)}
        case types.EnumType():
            return list(kind.cls)[-1]
        case types.LiteralType():
            return kind.values[-1]
        case types.AnyType():
            return {"all": [None, True, 1, 1.0, 2**63, AWKWARD, {}]}
    return {types.StrType: AWKWARD, types.IntType: 2**53 + 1, types.FloatType: 0.5, types.BoolType: True}[type(kind)]


@pytest.mark.parametrize("name", codec.KINDS)
def test_every_kind_comes_back_as_it_was(name):
    event = filled(types.type_info(codec.KINDS[name]))
    assert repr(codec.decode(name, event.FORMAT, codec.encode(event))) == repr(event)  # To `==`, 1 and 1.0 are equal.


def test_no_event_is_left_out_of_the_kinds():
    defined = {kind for kind in vars(events).values() if isinstance(kind, type) and issubclass(kind, events.Event)}
    assert defined - set(codec.KINDS.values()) == {events.Event, events.Observation, events.Decision}


def test_defaults_are_not_stored():
    assert codec.encode(events.PodGone("a")) == '{"node":"a"}'
    assert codec.decode("PodGone", 1, '{"node":"a"}') == events.PodGone("a", after_gap=False)


def test_a_specs_text_is_stored_as_a_string():
    assert json.loads(codec.encode(events.GlobalOutputSet("n", Text("1"))))["value"] == "1"


@pytest.mark.parametrize(("kind", "format"), [("PodTeleported", 1), ("Decision", 1), ("PodGone", 99)])
def test_an_unknown_kind_or_format_is_refused(kind, format):
    with pytest.raises(codec.UnreadableEvent, match=rf"{kind} \(format {format}\) is an event from a newer release"):
        codec.decode(kind, format, '{"node":"a"}')


@pytest.mark.parametrize(
    ("body", "cause"), [("{", "truncated"), ("{}", "`node`"), ('{"node":"a","timer":"egg"}', "'egg'")]
)
def test_a_body_that_does_not_fit_is_refused_with_the_cause(body, cause):
    with pytest.raises(codec.UnreadableEvent, match=f"a TimerFired event cannot be read .*{cause}"):
        codec.decode("TimerFired", 1, body)
