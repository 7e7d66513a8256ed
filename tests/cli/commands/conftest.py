import pytest

from tests.audit.logs import append, record, story
from tests.engine.simulator import simulate

SPEC = "templates: [{name: main, steps: [[{name: a, template: work}, {name: b, template: work}]]}]"


@pytest.fixture
async def night(tmp_path):
    """Both start at 22:13:20. Pods go after a minute and after two hours."""
    log = tmp_path / "log.db"
    await append(log, simulate(SPEC, {"*.a": "run n1; wait 7200; gone", "*.b": "run n2; gone"}, name="late").log)
    await append(log, simulate(SPEC, {"*.b": "run n1; wait 60; delete; gone"}, name="early").log)
    await record(log, story("3", "open", "team")[:3])
    return log
