"""Where a log is: in a file, or in PostgreSQL."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Database:
    url: str = field(repr=False)

    def __str__(self) -> str:
        """Fit for any message: it has no user, password or parameters."""
        scheme, _, rest = self.url.partition("://")
        return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


Log = Path | Database


def log_at(text: str) -> Log:
    return Database(text) if text.startswith(("postgresql://", "postgres://")) else Path(text)
