"""The templates that a spec refers to, outlined as they will run: with its defaults and its variables."""

from typing import Any

from tiphys.controller.documents.schema_check import Survey
from tiphys.controller.lint.analysis.spec_index import Outline
from tiphys.controller.lint.analysis.template_refs import Shared, SharedName, reached_from
from tiphys.controller.lint.findings import Location


class Shelves:
    def __init__(self, host: Outline, shared: Shared) -> None:
        """Gives `host` its shelves. A malformed library is surveyed, and gets none."""
        self._host = host
        self.surveyed: dict[SharedName, tuple[dict[str, Any], Survey]] = {}
        shelves: dict[SharedName, Outline | str] = {}
        host.shelves = shelves
        for name, spec in reached_from(host.written, shared).items():
            if isinstance(spec, str):
                shelves[name] = spec
                continue
            document = {"spec": spec}
            _, survey = self.surveyed[name] = document, Survey(document, "Workflow")
            if not survey.faults:
                whole = {"spec": spec | {"templateDefaults": host.written.get("templateDefaults")}}
                shelf = shelves[name] = Outline(whole, ("spec",), host.settings, is_library=True)
                shelf.host, shelf.shelves = host, shelves

    def named_at(self, name: SharedName) -> Location:
        """The host's first reference to a library, if it has one of its own."""
        places = (where for where, ref in self._host.references if SharedName.of(ref.name, ref.cluster_scope) == name)
        return next(places, self._host.where)
