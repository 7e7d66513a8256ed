import msgspec
import pytest

from tiphys.controller.kube.config.schema import config_in
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.pod_gc import ReleasedPodWatcher


class Recorder:
    """Both the queue, which keeps the work, and the API, which keeps the options."""

    def plan(self, _namespace, _what, _due, work):
        self.work = work

    async def call_unless_gone(self, _method, _path, options):
        self.options = options


@pytest.mark.parametrize(("data", "grace"), [({}, None), ({"podGCGracePeriodSeconds": "0"}, 0)])
async def test_a_pod_is_deleted_with_the_grace_period_of_the_config_map(data, grace):
    recorder, config_watcher = Recorder(), ConfigWatcher("name")
    config_watcher.now, _ = config_in(data)
    pod = {"metadata": {"namespace": "ns", "name": "p", "uid": "u", "annotations": {"tiphys.dev/delete-at": "1"}}}
    await ReleasedPodWatcher(recorder, recorder, config_watcher).changed(msgspec.json.encode(pod), removed=False)
    await recorder.work()
    assert recorder.options.get("gracePeriodSeconds") == grace
