"""Explaining a workflow that Argo ran. Argo publishes outcomes and not its reasons, so those are marked as inferred."""

from tiphys.controller.audit.explain.recorded.explainer import RecordedExplainer

__all__ = ["RecordedExplainer"]
