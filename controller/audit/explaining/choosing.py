"""Which explainer suits a stream."""

from controller.audit.explaining.explainer import DecisionExplainer
from controller.audit.explanation import Explainer
from controller.audit.history import History
from controller.audit.recorded import RecordedExplainer
from controller.model.names import RECORDER_ORIGIN


def explainer_for(history: History) -> Explainer:
    is_recorded = history.run.info.stream.origin == RECORDER_ORIGIN
    return RecordedExplainer(history) if is_recorded else DecisionExplainer(history)
