"""Whether a pod is for Windows, where Tiphys's image and wrapper do not run."""

from typing import Any

_OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
_BUILD_LABEL = "node.kubernetes.io/windows-build"

_Object = dict[str, Any]


def is_for_windows(spec: _Object) -> bool:
    """Whether its `os`, `nodeSelector` or `affinity` allows nothing else."""
    selector = spec.get("nodeSelector") or {}
    if "windows" in ((spec.get("os") or {}).get("name"), *map(selector.get, _OS_LABELS)) or _BUILD_LABEL in selector:
        return True
    terms = _required_terms(spec)
    return bool(terms) and all(
        any(rule.get("operator") == "In" and rule.get("values") == ["windows"] for rule in term) for term in terms
    )


def may_be_for_windows(spec: _Object) -> bool:
    """A runtime class or a toleration may send it there too."""
    wanted = [rule for term in _required_terms(spec) for rule in term if rule.get("operator") in ("In", "Exists")]
    placement = [spec.get(field) for field in ("os", "nodeSelector", "runtimeClassName", "tolerations")]
    return "windows" in repr([placement, wanted]).lower()


def refusal_of(needs: dict[str, object]) -> str:
    """Empty unless one of these features is used."""
    used = ", ".join(name for name, is_used in needs.items() if is_used)
    return used and f"a step for Windows cannot have {used}, since Tiphys's helpers run only on Linux"


def _required_terms(spec: _Object) -> list[list[_Object]]:
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}
    return [term.get("matchExpressions") or [] for term in required.get("nodeSelectorTerms") or ()]
