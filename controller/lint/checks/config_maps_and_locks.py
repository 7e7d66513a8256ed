"""What names a ConfigMap or a lock: parameters' sources, `memoize` and `synchronization`."""

import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, at
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.model.spec.base import KeyRef
from tiphys.controller.model.spec.workflow import Memoize, Parameters, Synchronization

_CACHE_KEY = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,252}")


def check_lookups(spec_index: SpecIndex) -> Iterator[Finding]:
    yield from _sources(spec_index, spec_index.spec.arguments, (*spec_index.where, "arguments"))
    yield from _locks(spec_index, spec_index.spec.synchronization, (*spec_index.where, "synchronization"))
    for hook in spec_index.hooks:
        yield from _sources(spec_index, hook.hook.arguments, (*hook.where, "arguments"))
    for site in spec_index.sites:
        yield from _sources(spec_index, site.template.inputs, (*site.where, "inputs"))
        yield from _locks(spec_index, site.template.synchronization, (*site.where, "synchronization"))
        if site.template.memoize:
            yield from _memoize(spec_index, site.template.memoize, (*site.where, "memoize"))
        for use in site.uses:
            yield from _sources(spec_index, use.step.arguments, (*use.where, "arguments"))


def _sources(spec_index: SpecIndex, declared: Parameters, owner: Location) -> Iterator[Finding]:
    for index, parameter in enumerate(declared.parameters):
        if parameter.value is None and (source := parameter.value_from) and source.config_map_key_ref:
            yield from _key(spec_index, source.config_map_key_ref, (*owner, "parameters", index, "valueFrom"))


def _key(spec_index: SpecIndex, ref: KeyRef | None, owner: Location) -> Iterator[Finding]:
    if not (ref and ref.name and ref.key):
        message = "a ConfigMap's name and key are required"
        yield spec_index.fault(LintRule.MISSING_FIELD, (*owner, "configMapKeyRef"), message, "give both")


def _locks(spec_index: SpecIndex, locks: Synchronization | None, where: Location) -> Iterator[Finding]:
    for index, mutex in enumerate(locks.mutexes if locks else ()):
        if not mutex.name:
            yield spec_index.fault(LintRule.MISSING_FIELD, (*where, "mutexes", index, "name"), "a name is required", "add one")
    for index, semaphore in enumerate(locks.semaphores if locks else ()):
        place = (*where, "semaphores", index)
        if not at(spec_index.document, (*place, "database", "key")):  # That is refused by name.
            yield from _key(spec_index, semaphore.config_map_key_ref, place)


def _memoize(spec_index: SpecIndex, memoize: Memoize, where: Location) -> Iterator[Finding]:
    if OPEN not in memoize.key and not _CACHE_KEY.fullmatch(memoize.key):
        fix = "use letters, digits and '-', starting with a letter or digit"
        yield spec_index.fault(LintRule.INVALID_VALUE, (*where, "key"), f"{quoted(memoize.key)} is not a cache key", fix)
    if not memoize.cache.config_map.name:
        yield spec_index.fault(LintRule.MISSING_FIELD, (*where, "cache"), "a cache is required", "add configMap: {name: NAME}")
    yield from check_quantity(spec_index, duration, memoize.max_age, (*where, "maxAge"))
