"""Checks the fields that name a ConfigMap or a lock: parameters' sources, `memoize` and `synchronization`."""

import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.checks.names import argo_3_spelling
from tiphys.controller.lint.checks.quantities import check_quantity
from tiphys.controller.model.spec.base import KeyRef
from tiphys.controller.model.spec.workflow import Memoize, Parameters, Synchronization

_CACHE_KEY = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,252}")


def check_config_maps_and_locks(spec_index: SpecIndex) -> Iterator[Finding]:
    yield from _check_parameter_sources(spec_index, spec_index.spec.arguments, (*spec_index.where, "arguments"))
    yield from _check_locks(spec_index, spec_index.spec.synchronization, (*spec_index.where, "synchronization"))
    for hook in spec_index.hooks:
        yield from _check_parameter_sources(spec_index, hook.hook.arguments, (*hook.where, "arguments"))
    for site in spec_index.sites:
        yield from _check_parameter_sources(spec_index, site.template.inputs, (*site.where, "inputs"))
        yield from _check_locks(spec_index, site.template.synchronization, (*site.where, "synchronization"))
        if site.template.memoize:
            yield from _check_memoize(spec_index, site.template.memoize, (*site.where, "memoize"))
        for call in site.calls:
            yield from _check_parameter_sources(spec_index, call.step.arguments, (*call.where, "arguments"))


def _check_parameter_sources(spec_index: SpecIndex, declared: Parameters, owner: FieldPath) -> Iterator[Finding]:
    for index, parameter in enumerate(declared.parameters):
        if parameter.value is None and (source := parameter.value_from) and source.config_map_key_ref:
            yield from _check_key_ref(spec_index, source.config_map_key_ref, (*owner, "parameters", index, "valueFrom"))


def _check_key_ref(spec_index: SpecIndex, ref: KeyRef | None, owner: FieldPath) -> Iterator[Finding]:
    if not (ref and ref.name and ref.key):
        message = "a ConfigMap's name and key are required"
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*owner, "configMapKeyRef"), message, "give both")


def _check_locks(spec_index: SpecIndex, locks: Synchronization | None, where: FieldPath) -> Iterator[Finding]:
    if locks is None:
        return
    for index, mutex in enumerate(locks.all_mutexes):
        path = (*where, "mutexes", index) if index < len(locks.mutexes) else (*where, "mutex")
        if path[-1] == "mutex":
            yield argo_3_spelling(path, "mutexes")
        if not mutex.name:
            yield spec_index.error_if_reachable(
                LintRule.MISSING_FIELD, (*path, "name"), "a name is required", "add one"
            )
    for index, semaphore in enumerate(locks.all_semaphores):
        path = (*where, "semaphores", index) if index < len(locks.semaphores) else (*where, "semaphore")
        if path[-1] == "semaphore":
            yield argo_3_spelling(path, "semaphores")
        if not (semaphore.database and semaphore.database.key):
            yield from _check_key_ref(spec_index, semaphore.config_map_key_ref, path)
        elif semaphore.config_map_key_ref:
            message = "a semaphore cannot have both configMapKeyRef and database"
            yield spec_index.error_if_reachable(LintRule.CONFLICTING_FIELDS, path, message, "remove one")


def _check_memoize(spec_index: SpecIndex, memoize: Memoize, where: FieldPath) -> Iterator[Finding]:
    if OPEN not in memoize.key and not _CACHE_KEY.fullmatch(memoize.key):
        fix = "use letters, digits and '-', starting with a letter or digit"
        message = f"{quoted(memoize.key)} is not a cache key"
        yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, (*where, "key"), message, fix)
    if not memoize.cache.config_map.name:
        fix = "add configMap: {name: NAME}"
        yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*where, "cache"), "a cache is required", fix)
    yield from check_quantity(spec_index, duration, memoize.max_age, (*where, "maxAge"))
