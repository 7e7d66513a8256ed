"""The names that the log stores are pinned, so that renaming a class or a field cannot change them.

After adding an event, a field or a rule, run this with TIPHYS_REWRITE=1. A line must never leave the file.
"""

import os
from pathlib import Path

import msgspec.inspect as types

from tiphys.controller.model.events import codec
from tiphys.controller.model.events.rules import CronRule, Rule

PINNED = Path(__file__).with_name("stored_names.txt")


def names_in(path, kind, enclosing=()):
    match kind:
        case types.StructType() if kind.cls not in enclosing:
            path += f"[{kind.tag_field}={kind.tag}]" if kind.tag else ""
            yield path
            for field in kind.fields:
                yield from names_in(f"{path}.{field.encode_name}", field.type, (*enclosing, kind.cls))
        case types.UnionType():
            for each in kind.types:
                yield from names_in(path, each, enclosing)
        case types.VarTupleType() | types.ListType():
            yield from names_in(path, kind.item_type, enclosing)
        case types.DictType():
            yield from names_in(path, kind.value_type, enclosing)
        case types.EnumType():
            yield f"{path} is {' '.join(sorted(each.value for each in kind.cls))}"
        case _:
            yield path


def test_the_stored_names_are_the_pinned_ones():
    names = {name for kind, event in codec.KINDS.items() for name in names_in(kind, types.type_info(event))}
    names |= {f"rule {rule}" for rule in (*Rule, *CronRule)}
    if os.environ.get("TIPHYS_REWRITE"):
        PINNED.write_text("".join(f"{name}\n" for name in sorted(names)))
    assert sorted(names) == PINNED.read_text().splitlines()
