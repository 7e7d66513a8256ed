"""A few weeks of runs, as the app shows them: a nightly pipeline that has just broken, and some others."""

from msgspec.structs import replace

from tests.audit.report import incidents
from tests.engine.simulator import START, admitted, play
from tests.server.kubernetes import READER, Kubernetes, User
from tests.server.tenants import FOUNDED, HOUR, NOW
from tiphys.controller.model.events.workflow import Entry, TimerSet
from tiphys.controller.model.names import WORKFLOW_TEMPLATE_LABEL
from tiphys.controller.model.times import rfc3339

NIGHTS = 24
FLAKY_NIGHTS = (4, 11, 17)
BROKEN = f"nightly-orders-{NIGHTS - 1}"  # The last night's. The one before is the last that succeeded.

_ORDERS = """
arguments: {parameters: [{name: batch-size, value: "%(batch)s"}]}
onExit: notify
templates:
- name: main
  dag:
    tasks:
    - {name: extract, template: work}
    - {name: transform, template: work, depends: extract, withSequence: {count: 6}}
    - {name: load, template: loader, depends: transform}
    - {name: publish, template: work, depends: load}
- name: loader
  retryStrategy: {limit: 3, expression: 'lastRetry.exitCode == "75"', backoff: {duration: 30s}}
  script:
    image: loader:%(version)s
    command: [python]
    source: |
      import warehouse
      rows = warehouse.%(read)s("orders")
      warehouse.merge(rows, batch={{workflow.parameters.batch-size}})
- {name: notify, container: {image: i}}
"""


def placed(log, uid, namespace, hours_ago, **more):
    """The same run under another identity, and at another time."""
    began = NOW - int(hours_ago * HOUR)
    first = replace(log[0].event, uid=uid, namespace=namespace, created=rfc3339(began), **more)
    delay = began - START

    def moved(event):
        return replace(event, due=event.due + delay) if isinstance(event, TimerSet) else event

    events = first, *(moved(entry.event) for entry in log[1:])
    return [Entry(entry.seq, entry.time + delay, event) for entry, event in zip(log, events, strict=True)]


def night(number):
    is_broken, name = number == NIGHTS - 1, f"nightly-orders-{number}"
    edits = {"batch": 50000, "version": "2.0", "read": "read_all"} if is_broken else {}
    spec = _ORDERS % ({"batch": 1000, "version": "1.9", "read": "stream"} | edits)
    busy = "wait 3; run pool-b-1; tail the warehouse is busy; wait 22; exit 75"
    world = {
        "*.extract": f"wait 4; run pool-a-1; wait {45 + number * 7 % 11}; exit {int(number == 8)}",
        "*.transform*": f"wait 5; run pool-a-2; wait {40 + 3 * number}; exit 0",
        **({"*.load(0)": busy} if is_broken or number in FLAKY_NIGHTS else {}),
        **({"*.load(1)": "wait 9; run pool-b-3; wait 96; exit 137 OOMKilled"} if is_broken else {}),
        "*.load*": f"wait 3; run pool-b-1; wait {60 + number * 5 % 13}; exit 0",
        "*": "wait 3; run pool-a-1; wait 17; exit 0",
    }
    labels = {WORKFLOW_TEMPLATE_LABEL: "nightly-orders", "team": "orders"}
    log = play(replace(admitted(spec, name, labels=labels), namespace="data"), world).log
    log = incidents.with_output(log, incidents.LAST_OUTPUT) if is_broken else log
    return placed(log, f"uid-{name}", "data", 2 + 24 * (NIGHTS - 1 - number))


def runs():
    """Oldest first. Three in `ml` are named `w`, and nobody but the administrator may see `finance`."""
    return [
        *map(night, range(NIGHTS)),
        placed(incidents.evicted(), "uid-evicted", "ml", 1.8),
        placed(incidents.marked_up(), "uid-marked-up", "ml", 1.6),
        placed(incidents.long_output(), "uid-long-output", "ml", 1.4),
        placed(incidents.evicted(), "uid-finance", "finance", 1.2),
    ]


def cluster():
    """`bo` may not get the Namespace, so its age is not known exactly, and there is a notice."""
    exact = READER | {"get namespaces"}
    users = {
        "token-of-ana": User("ana", {"data": exact, "ml": exact}),
        "token-of-bo": User("bo", {"ml": READER}),
        "token-of-admin": User("admin", {"": READER}),
    }
    founded = FOUNDED - 1000 * HOUR
    return Kubernetes(users, dict.fromkeys(("data", "ml", "finance"), founded), {"ml": [founded]})
