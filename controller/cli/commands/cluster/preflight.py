"""`tiphys preflight`: check an installation of Argo before a switch."""

import itertools
import sys
from collections.abc import Iterator

import anyio
import click
import yaml

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.argo_flags import kubeconfig_options
from tiphys.controller.cli.render.passwords import without_passwords
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, echo_stderr, printable
from tiphys.controller.kube.config.options import Kubeconfig
from tiphys.controller.switch.preflight.report import Item, Report


@click.command("preflight")
@kubeconfig_options
@click.option("--deployment", default="", metavar="NAME", help="Argo's controller, if there are several.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json", "values"]),
    default="text",
    help="The output format. With values, only the Helm values are printed.",
)
def command(deployment: str, output: str, **kubeconfig: str) -> None:
    """Check whether a cluster's Argo can be switched to Tiphys.

    It prints what blocks the switch, what will behave differently, and the Helm values that reproduce the
    installation. It only reads, and exits with 1 if there is a blocker.
    """
    from tiphys.controller.kube.client.errors import NoCluster
    from tiphys.controller.switch.preflight.run import preflight

    with one_line_errors(NoCluster):
        report = anyio.run(preflight, Kubeconfig(**kubeconfig), deployment)
    if output == "json":
        lists = {"blockers": report.blockers, "differences": report.differences, "invalid": report.invalid}
        found = {name: list(map(_as_json, items)) for name, items in lists.items()}
        echo_json({"argo": report.argo or None, "checked": report.checked, **found, "values": report.values})
    elif output == "values":
        echo_lines(_values(report))
        for line in _section("Blockers", report.blockers):
            echo_stderr(line)
    else:
        echo_lines(_as_text(report))
    sys.exit(1 if report.blockers else 0)


def _as_json(item: Item) -> dict[str, str]:
    return item.subject._asdict() | {"field": item.field, "message": without_passwords(item.message)}


def _as_text(report: Report) -> Iterator[str]:
    if argo := report.argo:
        name = f"{argo['namespace']}/{argo['deployment']}"
        served = argo["managedNamespace"] or "every namespace"
        yield printable(
            f"Argo {argo['version'] or 'of an unknown version'} runs as the Deployment {name}, for {served}."
        )
        yield "Checked: " + ", ".join(f"{count} {kind}{'s' * (count != 1)}" for kind, count in report.checked.items())
    yield from _section("Blockers", report.blockers)
    yield from _section("What will behave differently", report.differences)
    yield from _section("Invalid in Argo too", report.invalid)
    if report.values:
        yield from ("", "Helm values (-o values prints only these):", *(f"  {line}" for line in _values(report)))
    count = len(report.blockers)
    yield from ("", f"{count} blocker{'s' * (count != 1)}." if count else "Nothing blocks the switch.")


def _section(title: str, items: list[Item]) -> Iterator[str]:
    if items:
        yield from ("", f"{title}:")
    for subject, own in itertools.groupby(sorted(items, key=lambda item: item.subject), lambda item: item.subject):
        yield f"  {printable(str(subject))}"
        for item in own:
            yield "    " + printable(without_passwords(": ".join(filter(None, item[1:]))))


def _values(report: Report) -> list[str]:
    """YAML escapes whatever a terminal would act on."""
    return yaml.safe_dump(report.values, sort_keys=False).splitlines()
