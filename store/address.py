"""Where a log is: in a file, or in PostgreSQL."""

import re
from dataclasses import dataclass, field
from pathlib import Path

_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[-\w.%]*)(?::[0-9]{1,5})?"
_PARAMETER = r"\w+=[^&@#\s]*"
# Strict, since a stray @, /, ? or # in a password would make a part of it pass for a host or a database.
_URL = re.compile(
    rf"(?P<scheme>postgres(?:ql)?://)(?:[^@/?#\[\]\s]*@)?(?P<location>{_HOST}(?:,{_HOST})*(?:/[^@/?#&=:\s]*)?)"
    rf"(?:\?{_PARAMETER}(?:&{_PARAMETER})*)?",
    re.ASCII,
)
# Taken for a file, a mistyped URL would put its password in messages and in a folder's name.
_MEANT_AS_URL = re.compile(r"""^[\s"']*(?:[-\w+:]+://|postgres(?:ql)?:?/+[^/]*:.*@)|\bpassword\s*=""", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PostgresUrl:
    """It never shows its password, in `str` or in `repr`."""

    url: str = field(repr=False)

    @property
    def is_well_formed(self) -> bool:
        return bool(_URL.fullmatch(self.url))

    def __str__(self) -> str:
        """Fit for any message: it has no user, password or parameters."""
        parts = _URL.fullmatch(self.url)
        return parts["scheme"] + parts["location"] if parts else "postgresql://..."


Address = Path | PostgresUrl


def is_url(text: str) -> bool:
    """Whether the text is meant as a database's URL, even a malformed one."""
    return bool(_MEANT_AS_URL.search(text))


def parse_address(text: str) -> Address:
    return PostgresUrl(text.strip()) if is_url(text) else Path(text)
