"""Choosing the explainer for a workflow, by whether Tiphys ran it or only recorded it."""

from tiphys.controller.audit.explain.decisions.explainer import DecisionExplainer
from tiphys.controller.audit.explain.explanation import Explainer
from tiphys.controller.audit.explain.recorded import RecordedExplainer
from tiphys.controller.audit.history import History
from tiphys.controller.model.names import RECORDER_ORIGIN


def explainer_for(history: History) -> Explainer:
    is_recorded = history.run.info.stream.origin == RECORDER_ORIGIN
    return RecordedExplainer(history) if is_recorded else DecisionExplainer(history)
