"""`--loglevel` and `--log-format`: the process's messages on standard error, with Argo's field names."""

import json
import logging
from datetime import UTC, datetime

from tiphys.controller.cli.render.passwords import without_passwords
from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.kube.log_context import current_workflow

LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}


class JsonLines(logging.Formatter):
    """One JSON object for each record, with any password in a URL hidden."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        fields = {"time": time, "level": record.levelname.replace("WARNING", "WARN"), "msg": record.getMessage()}
        if workflow := current_workflow.get():
            fields["namespace"], fields["workflow"] = workflow
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        return {key: without_passwords(value) for key, value in fields.items()}


class TextLines(JsonLines):
    """The same fields as `key=value` pairs."""

    def format(self, record: logging.LogRecord) -> str:
        return " ".join(f"{key}={_quoted_if_needed(value)}" for key, value in self.fields(record).items())


def _quoted_if_needed(value: str) -> str:
    is_plain = value and value.isprintable() and not any(each.isspace() or each in '"=\\' for each in value)
    return value if is_plain else printable(json.dumps(value, ensure_ascii=False))


FORMATS = {"text": TextLines, "json": JsonLines}


def start_logging(level: str, format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(FORMATS[format]())
    # At debug, the libraries would print each SQL statement with its values, which are users' parameters.
    logging.basicConfig(level=max(LEVELS[level], logging.INFO), handlers=[handler])
    logging.getLogger("tiphys").setLevel(LEVELS[level])
    logging.captureWarnings(True)
