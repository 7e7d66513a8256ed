"""The images that the same steps of two runs used, where their names or digests differ."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from tiphys.controller.audit.diff.run_facts import RunFacts, by_name, mapping
from tiphys.controller.audit.diff.step_pairs import Step, StepPair
from tiphys.controller.model.pods import MAIN


class Image(Struct, frozen=True):
    """The fields of these two are part of the JSON output."""

    name: str
    digest: str  # "" if no pod reported it.

    def __str__(self) -> str:
        return self.name if not self.digest or self.name.endswith(self.digest) else f"{self.name}@{self.digest}"


class ImageChange(Struct, frozen=True):
    container: str
    before: Image
    after: Image
    steps: list[str]


def image_changes(before: RunFacts, after: RunFacts, pairs: list[StepPair]) -> list[ImageChange]:
    steps: dict[tuple[str, Image, Image], dict[str, None]] = defaultdict(dict)
    for old, new in pairs:
        if old and new:
            for change in changed_images(before, after, old, new):
                steps[change][new.path_without_items or new.node.template] = None
    return [ImageChange(*change, list(names)) for change, names in steps.items()]


def changed_images(before: RunFacts, after: RunFacts, old: Step, new: Step) -> Iterator[tuple[str, Image, Image]]:
    """A name or digest that only one of the runs knows is no change."""
    earlier, later = _images_of(before, old), _images_of(after, new)
    for container, one in earlier.items():
        if other := later.get(container):
            are_digests_known = one.digest and other.digest
            is_renamed = before.masked(one.name) != after.masked(other.name)
            if one.digest != other.digest if are_digests_known else is_renamed:
                yield container, one, other


def _images_of(run: RunFacts, step: Step) -> dict[str, Image]:
    ids = run.image_ids.get(step.last.name, {})
    written = _in_template(run, step) if run.is_recorded else run.images.get(step.last.name, {})
    images = {}
    for container in written | ids:
        repository, _, digest = ids.get(container, "").rpartition("://")[2].rpartition("@")
        images[container] = Image(written.get(container) or repository, digest)
    return images


def _in_template(run: RunFacts, step: Step) -> dict[str, str]:
    """The log of a recorded run has no pod's spec."""
    template = run.template_of(step.last) if step.last.pod else {}
    lists = (
        template.get("initContainers"),
        template.get("sidecars"),
        mapping(template.get("containerSet")).get("containers"),
    )
    containers = {MAIN: mapping(template.get("container") or template.get("script"))}
    containers |= {name: container for each in lists for name, container in by_name(each).items()}
    images = {name: str(container.get("image") or "") for name, container in containers.items()}
    return {name: image for name, image in images.items() if image and "{{" not in image}
