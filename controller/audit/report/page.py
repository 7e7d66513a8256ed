"""Rendering a report, with its scripts and styles, as one HTML file."""

import base64
import gzip
import hashlib
import html
from importlib.resources import files
from string import Template

from tiphys.controller.audit.report.data import Report
from tiphys.controller.model.events.codec import to_json

# Joined in this order into one module, since a page that stands alone has nowhere to import from.
SCRIPTS = (
    "elements",
    "model",
    "layout",
    "graph",
    "critical-path",
    "timeline",
    "explanation",
    "search",
    "slider",
    "main",
)
STYLES = ("theme", "page", "views")


def page_of(report: Report) -> str:
    """Users' text travels as base64, which no parser takes for markup, and the script shows it only as text."""
    script = "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    style = "\n".join(_asset(f"{name}.css") for name in STYLES)
    return Template(_asset("page.html")).substitute(
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
        data=_base64(gzip.compress(to_json(report), compresslevel=6, mtime=0)),
        summary=html.escape(_summary(report)),
    )


def _summary(report: Report) -> str:
    """For an issue tracker's preview, which runs no scripts."""
    outcome = report.outcome.explanation
    lines = [outcome.headline, *(f"#{report.links[index].seq} {report.links[index].text}" for index in outcome.chain)]
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{_base64(hashlib.sha256(text.encode()).digest())}"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
