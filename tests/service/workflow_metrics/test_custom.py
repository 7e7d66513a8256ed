import pytest

from tests.service.metrics.reading import nonzero, samples
from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.metrics.exposition import exposition
from tiphys.controller.service.workflow_metrics import custom
from tiphys.controller.service.workflow_metrics.custom import CustomMetrics


def metric(kind, value=1, name="m", help="h", labels=None, **more):
    return MetricEmitted("", name, help, kind, labels or {}, value, **more)


def after(*events, store=None, now=0, live=()):
    store = store or CustomMetrics()
    for event in events:
        store.emitted(event, now)
    return samples(exposition(store.read(live, now)).decode(), "argo_workflows_")


def test_each_kind_keeps_its_own_arithmetic():
    assert after(
        *(metric("counter", value, "c") for value in (1, 2)),
        *(metric("gauge", value, "g", operation=how) for value, how in ((9, ""), (5, ""), (3, "Add"), (1, "Sub"))),
        *(metric("histogram", value, "h", buckets=(1, 2.5)) for value in (1, 2, 7)),
    ) == {"c": 3, "g": 7, "h_bucket{le=1}": 1, "h_bucket{le=2.5}": 2, "h_bucket{le=+Inf}": 3, "h_sum": 10, "h_count": 3}


def test_the_order_of_labels_and_empty_ones_make_no_new_series():
    spellings = ({"a": "1", "b": "2"}, {"b": "2", "a": "1", "c": ""})
    assert after(*(metric("counter", labels=labels) for labels in spellings)) == {"m{a=1,b=2}": 2}


def test_an_authors_text_stays_text():
    text = 'x"} 1\nargo_workflows_forged 1\n'
    assert len(after(metric("counter", help=text, labels={"a": text}))) == 1


@pytest.mark.parametrize(
    ("second", "why"),
    [
        (metric("gauge", name="m_count"), "conflict"),
        (metric("counter", name="m_count", help="another"), "conflict"),
        (metric("histogram", name="m"), "conflict"),
        (metric("gauge", name="gauge"), "conflict"),
        (metric("gauge", name="queue_latency_sum"), "conflict"),
        (metric("gauge", name="a-b"), "invalid"),
        (metric("gauge", labels={"__name__": "up"}), "invalid"),
        (metric("gauge", labels={"a\n": "b"}), "invalid"),
        (metric("gauge", labels={"a": "b" * 2000}), "invalid"),
        (metric("histogram", name="h", labels={"le": "1"}), "invalid"),
        (metric("histogram", name="h", buckets=tuple(range(101))), "invalid"),
    ],
)
def test_the_first_declaration_stands_and_a_bad_one_is_named(metrics_listener, caplog, second, why):
    custom._warn_once.cache_clear()
    assert after(metric("counter", name="m_count"), second, second) == {"m_count": 1}
    assert nonzero(metrics_listener, tiphys_metrics.custom_dropped.name) == {f"{{why={why}}}": 2}
    assert caplog.text.count(f"metric {second.name!r} is left out") == 1


def test_a_label_for_each_workflow_costs_only_its_own_oldest_series(monkeypatch):
    monkeypatch.setattr(custom, "MAX_SAMPLES", 4)
    found = after(metric("counter", name="tidy"), *(metric("gauge", labels={"w": str(n)}) for n in range(100)))
    assert set(found) == {"tidy", "m{w=97}", "m{w=98}", "m{w=99}"}


def test_a_name_for_each_workflow_is_bounded_too(monkeypatch):
    monkeypatch.setattr(custom, "MAX_METRICS", 2)
    assert set(after(*(metric("gauge", name=f"m{n}") for n in range(100)))) == {"m98", "m99"}


def test_the_ttl_takes_stale_series_and_spares_running_gauges():
    store, running = CustomMetrics(), metric("gauge", name="age", since=1000)
    store.configure(5000, {})
    after(metric("counter", name="old"), metric("gauge", name="age"), running, store=store, now=1000)
    assert after(metric("counter"), store=store, now=7000, live=[running]) == {"m": 1, "age": 6}
    assert after(metric("gauge", name="old"), store=store, now=7000) == {"m": 1, "old": 1}
