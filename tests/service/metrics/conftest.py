import pytest

from tiphys.controller.service.metrics.instruments import INSTRUMENTS
from tiphys.controller.service.metrics.listener import MetricsListener


@pytest.fixture
def meter(tmp_path, caplog):
    for instrument in INSTRUMENTS.values():
        instrument.reset()
    yield (meter := MetricsListener(tmp_path / "log.db"))
    meter.configure(0, {})
    assert not [record for record in caplog.get_records("call") if "missed a commit" in record.message]
