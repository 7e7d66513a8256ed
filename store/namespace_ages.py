"""When namespaces were created, which tells a namespace's runs from those of an earlier one of its name."""

import msgspec
from msgspec import Struct

SELECT = "SELECT checked, created FROM namespace_ages"
PUT = """
    INSERT INTO namespace_ages VALUES (1, $1, $2)
    ON CONFLICT (is_the_one) DO UPDATE SET checked = excluded.checked, created = excluded.created
"""
# One step along the index for each, in place of a pass over all the streams.
NAMES = """
    WITH RECURSIVE closed_in (namespace) AS (
        SELECT min(namespace) FROM streams WHERE closed
        UNION ALL
        SELECT (SELECT min(namespace) FROM streams WHERE closed AND namespace > closed_in.namespace)
        FROM closed_in WHERE namespace IS NOT NULL
    )
    SELECT namespace FROM closed_in WHERE namespace IS NOT NULL UNION SELECT namespace FROM streams WHERE NOT closed
"""


class NamespaceAges(Struct, frozen=True):
    """Times are in milliseconds. The default is what a log has that was never told."""

    checked: int = 0
    created: dict[str, int] = {}

    def as_row(self) -> tuple[int, str]:
        return self.checked, msgspec.json.encode(self.created).decode()

    @classmethod
    def from_row(cls, checked: int, created: str) -> "NamespaceAges":
        return cls(checked, msgspec.json.decode(created, type=dict[str, int]))
