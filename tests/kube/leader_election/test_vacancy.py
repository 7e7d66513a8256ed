"""When the Lease shows that no controller can have made a pod."""

import pytest

from tiphys.controller.kube.leader_election.lease_objects import LeaseObject, LeaseSpec, LogWatermark
from tiphys.controller.kube.leader_election.vacancy import vacancy_between
from tiphys.controller.model.times import SECOND, rfc3339

PROGRESS = 1, 5


def written(second, manager="tiphys"):
    return {"managedFields": [{"manager": manager, "time": rfc3339(second * SECOND)}]}


def vacancy(holder, progress=PROGRESS, transitions=0):
    """Of a Lease that was last written at 100 s, and taken at 200 s."""
    found = LeaseObject(written(100), LeaseSpec(holder, lease_transitions=transitions))
    found.set_watermark(LogWatermark("log", PROGRESS), 0)
    return vacancy_between(found, LeaseObject(written(200)), progress)


def seconds_of(vacancy):
    return [second for second in range(300) if vacancy.covers(second * SECOND)]


@pytest.mark.parametrize(("holder", "created", "first"), [("log", 105, 118), ("", 100, 118), ("", 101, 101)])
def test_it_begins_once_no_write_for_the_workflow_can_land(holder, created, first):
    workflow = {"creationTimestamp": rfc3339(created * SECOND)}
    assert seconds_of(vacancy(holder).for_workflow(workflow)) == [*range(first, 198)]


def test_there_is_none_after_another_holder_or_a_controller_that_took_no_lease():
    assert seconds_of(vacancy("argo", transitions=1)) == []
    assert seconds_of(vacancy("", progress=(1, 6))) == []
    assert seconds_of(vacancy("").for_workflow(written(150, "workflow-controller"))) == []
    assert seconds_of(vacancy("").for_workflow(written(150, "kubectl"))) != []
