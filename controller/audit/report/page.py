"""Rendering a report, with its scripts and styles, as one HTML file."""

import base64
import gzip
import hashlib
import html
from string import Template

from tiphys.controller.audit.report.data import Report
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.web.bundle import script_of, style_of, text_of


def page_of(report: Report) -> str:
    """Users' text travels as base64, which no parser takes for markup, and the script shows it only as text."""
    script, style = script_of("report/main.js"), style_of("report/page.css")
    return Template(text_of("report/page.html")).substitute(
        run_view=text_of("run/view.html"),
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


def _hash(text: str) -> str:
    return f"sha256-{_base64(hashlib.sha256(text.encode()).digest())}"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
