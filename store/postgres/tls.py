"""`sslrootcert=system`, which libpq has and asyncpg lacks."""

import os
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from tiphys.store.errors import LogError

_VARIABLES = {name: f"PG{name.upper()}" for name in ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword")}


def verifying_context(variables: Mapping[str, str], checks_name: bool = True) -> ssl.SSLContext:
    """It trusts the system's authorities, and presents the certificate that libpq's variables name."""
    context = ssl.create_default_context()
    context.check_hostname = checks_name
    if certificate := variables.get("PGSSLCERT"):
        context.load_cert_chain(certificate, variables.get("PGSSLKEY"), variables.get("PGSSLPASSWORD", ""))
    return context


def with_system_authorities(url: str) -> tuple[str, dict[str, Any]]:
    """The URL and the further arguments to connect with."""
    location, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    variables = dict(os.environ) | {_VARIABLES[name]: given[name] for name in given.keys() & _VARIABLES.keys()}
    if variables.get("PGSSLROOTCERT") != "system":
        return url, {}
    # Anyone can get a certificate from a public authority, so libpq allows no weaker mode either.
    if variables.get("PGSSLMODE", "verify-full") != "verify-full":
        raise LogError("sslrootcert=system needs sslmode=verify-full")
    rest = urlencode({name: value for name, value in given.items() if name not in _VARIABLES})
    return f"{location}?{rest}".removesuffix("?"), {"ssl": verifying_context(variables)}
