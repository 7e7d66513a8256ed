"""The WorkflowTemplates among the files given, as one of those files sees them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from tiphys.controller.documents.yaml_files import Document
from tiphys.controller.lint.analysis.spec_index import at
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName

Catalogue = dict[WorkflowTemplateName, list[Document]]


def catalogue_of(documents: Iterable[Document]) -> Catalogue:
    catalogue: Catalogue = {}
    for document in documents:
        match document.body:
            case {
                "kind": "WorkflowTemplate" | "ClusterWorkflowTemplate" as kind,
                "metadata": {"name": str(name)},
                "spec": dict(),
            }:
                catalogue.setdefault(WorkflowTemplateName(kind, name), []).append(document)
    return catalogue


class SeenFrom(Mapping[WorkflowTemplateName, dict[str, Any] | str]):
    """Among namesakes, those in the same file win, then those in the same folder."""

    def __init__(self, reader: Document, catalogue: Catalogue) -> None:
        self._reader, self._catalogue = reader, catalogue

    def __getitem__(self, name: WorkflowTemplateName) -> dict[str, Any] | str:
        visible = [each for each in self._catalogue.get(name, ()) if name.is_cluster or self._shares_namespace(each)]
        if not visible:
            return f"{name} is not among the files given"
        closest = max(map(self._closeness, visible))
        first, *others = (each.body["spec"] for each in visible if self._closeness(each) == closest)
        return first if all(other == first for other in others) else f"the files given disagree about {name}"

    def __iter__(self) -> Iterator[WorkflowTemplateName]:
        return iter(self._catalogue)

    def __len__(self) -> int:
        return len(self._catalogue)

    def _shares_namespace(self, document: Document) -> bool:
        ours, theirs = (at(each.body, ("metadata", "namespace")) for each in (self._reader, document))
        return not ours or not theirs or bool(ours == theirs)

    def _closeness(self, document: Document) -> tuple[bool, bool]:
        ours, theirs = PurePath(self._reader.source), PurePath(document.source)
        return ours == theirs, ours.parent == theirs.parent
