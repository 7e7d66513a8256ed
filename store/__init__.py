"""An append-only log of hash-chained streams. It knows nothing of workflows.

`open_log` gives the `Backend` for an address, and is the only code that chooses between SQLite and PostgreSQL.
"""

from typing import TYPE_CHECKING

from tiphys.store.address import Address, PostgresUrl

if TYPE_CHECKING:  # Even `tiphys --version` imports this package.
    from tiphys.store.interface import Backend


def open_log(address: Address) -> "Backend":
    """Nothing is read or created yet."""
    # Each driver is imported only when it is needed, since both slow a command's start.
    if isinstance(address, PostgresUrl):
        from tiphys.store.postgres.backend import PostgresBackend

        return PostgresBackend(address)

    from tiphys.store.sqlite.backend import SqliteBackend

    return SqliteBackend(address)
