"""The templates that a spec refers to, outlined as they will run: with its defaults and its variables."""

from typing import Any

from tiphys.controller.documents.findings import Location
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, WorkflowTemplates, reached_from


class Shelves:
    def __init__(self, host: SpecIndex, shared: WorkflowTemplates) -> None:
        """Gives `host` its shelves. A malformed library is surveyed, and gets none."""
        self._host = host
        self.surveyed: dict[WorkflowTemplateName, tuple[dict[str, Any], SchemaCheck]] = {}
        shelves: dict[WorkflowTemplateName, SpecIndex | str] = {}
        host.shelves = shelves
        for name, spec in reached_from(host.written, shared).items():
            if isinstance(spec, str):
                shelves[name] = spec
                continue
            document = {"spec": spec}
            _, survey = self.surveyed[name] = document, SchemaCheck(document, "Workflow")
            if not survey.faults:
                whole = {"spec": spec | {"templateDefaults": host.written.get("templateDefaults")}}
                shelf = shelves[name] = SpecIndex(whole, ("spec",), host.settings, is_workflow_template=True)
                shelf.host, shelf.shelves = host, shelves

    def named_at(self, name: WorkflowTemplateName) -> Location:
        """The host's first reference to a library, if it has one of its own."""
        places = (
            where
            for where, ref in self._host.references
            if WorkflowTemplateName.of(ref.name, ref.cluster_scope) == name
        )
        return next(places, self._host.where)
