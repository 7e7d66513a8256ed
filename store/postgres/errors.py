"""Translating asyncpg's errors into the log's."""

import contextlib
import os
import ssl
from collections.abc import Iterator

import asyncpg

from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogCorrupt, LogError, LogUnavailable

# Starts of SQLSTATEs: the connection, a read-only server, a deadlock, resources, a lock, a shutdown, the disk.
_TRANSIENT = "08", "25006", "25P03", "40", "53", "55P03", "57", "58"
# Damaged data, or a column, function, table or row that is missing.
_DAMAGED = "XX001", "XX002", "42703", "42883", "42P01", "P0002"


@contextlib.contextmanager
def translate_errors(database: PostgresUrl) -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        state = error.sqlstate or ""
        reason = " ".join(str(error.args[0]).split())
        if state.startswith(_TRANSIENT):
            raise LogUnavailable(f"cannot use the log {database}: {reason}") from error
        if state.startswith(_DAMAGED):
            raise LogCorrupt(f"the log {database} is corrupt: {reason}") from error
        raise LogError(f"cannot use the log {database}: {reason}") from error
    except (asyncpg.ClientConfigurationError, ssl.SSLCertVerificationError) as error:
        raise LogError(f"cannot open the log {database}: {error.args[-1]}") from error
    except TimeoutError as error:
        raise LogUnavailable(f"cannot use the log {database}: the server does not answer") from error
    except FileNotFoundError as error:  # It does not say which.
        raise LogUnavailable(
            f"cannot reach the log {database}: its socket, or a certificate's file, is missing"
        ) from error
    except OSError as error:
        reason = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
        raise LogUnavailable(f"cannot reach the log {database}: {reason}") from error
    except (asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        kind = LogError if isinstance(error, ValueError) else LogUnavailable
        raise kind(f"cannot use the log {database}: {error.args[0]}") from error
