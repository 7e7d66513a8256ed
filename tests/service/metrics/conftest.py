import pytest

from tiphys.controller.service.metrics.instruments import INSTRUMENTS
from tiphys.controller.service.workflow_metrics.gauges import GaugeSources
from tiphys.controller.service.workflow_metrics.listener import MetricsListener
from tiphys.store import open_log


@pytest.fixture
def metrics_listener(tmp_path, caplog):
    for instrument in INSTRUMENTS.values():
        instrument.reset()
    yield (metrics_listener := MetricsListener(open_log(tmp_path / "log.db"), GaugeSources()))
    metrics_listener.configure(0, {})
    assert not [record for record in caplog.get_records("call") if "missed a commit" in record.message]
