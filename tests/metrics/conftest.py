import pytest

from controller.service.metrics.instruments import INSTRUMENTS
from controller.service.metrics.metering import Meter


@pytest.fixture
def meter(tmp_path, caplog):
    for instrument in INSTRUMENTS.values():
        instrument.reset()
    yield (meter := Meter(tmp_path / "log.db"))
    meter.configure(0, {})
    assert not [record for record in caplog.get_records("call") if "missed a commit" in record.message]
