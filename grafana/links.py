"""Links from the dashboards to the web app of `tiphys serve`."""

from grafana_foundation_sdk.builders.dashboard import ConstantVariable, DashboardLink
from grafana_foundation_sdk.models.dashboard import DashboardLinkType

# Where `kubectl port-forward` puts it. The alerts have the same, so that one replacement changes both.
DEFAULT_URL = "https://localhost:8443"
PERIOD = "since=${__from:date:iso}&until=${__to:date:iso}"


def address() -> ConstantVariable:
    """A constant, and not a box to type in, since people paste their tokens at this address."""
    return ConstantVariable("tiphys_url").label("Tiphys's web app").value(DEFAULT_URL)


def to_app(title: str, path: str) -> DashboardLink:
    return DashboardLink(title).type(DashboardLinkType.LINK).url("${tiphys_url:raw}" + path).target_blank(True)
