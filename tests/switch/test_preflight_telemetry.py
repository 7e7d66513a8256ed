"""What a preflight makes of Argo's OTEL_* variables."""

from tests.harness.rehearsal.argo import controller_deployment
from tiphys.controller.kube.argo_controller.command_line import command_line_of
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.switch.preflight.installation import Installation
from tiphys.controller.switch.preflight.report import Report
from tiphys.controller.switch.preflight.settings import check_command_line
from tiphys.controller.switch.preflight.values import values_for

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4317"}


def checked(variables):
    deployment = controller_deployment(variables)
    deployment["metadata"]["namespace"] = "argo"
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    installation = Installation(deployment, command_line_of(container, "argo"), {}, {})
    _, settings = check_command_line(installation, report := Report())
    values = values_for(installation, Config(), report)
    return report, {each["name"]: each["value"] for each in values.get("extraEnv", ())}, settings


def test_the_variables_for_traces_are_copied_and_the_loss_of_metrics_is_named():
    more = {"OTEL_EXPORTER_OTLP_HEADERS": "x-team=hunter2", "OTEL_METRIC_EXPORT_INTERVAL": "1000"}
    report, copied, _ = checked(ENDPOINT | more)
    assert copied == ENDPOINT | {"OTEL_EXPORTER_OTLP_HEADERS": "FILL-IN"}
    assert not report.blockers
    assert "no metrics over OTLP" in {each.field: each.message for each in report.differences}[next(iter(ENDPOINT))]


def test_each_variable_that_tiphys_refuses_blocks_and_the_others_are_still_read():
    refused = {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://collector:4317", "OTEL_TRACES_SAMPLER": "xray"}
    report, copied, settings = checked(ENDPOINT | refused | {"POD_NAMES": "v1"})
    assert {each.field for each in report.blockers} == refused.keys()
    assert "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" not in copied
    assert settings.pod_names == "v1"
