"""Where a server is, and how it proves who it is. No `Endpoint` can be made that would expose a token."""

import contextlib
import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

# Strict, so that no two parsers can disagree about the host.
_URL = re.compile(
    r"https?://(?:\[[0-9a-f:.]+\]|[-\w]+(?:\.[-\w]+)*\.?)(?::[0-9]{1,5})?(?:/[-\w.~%:/]*)?", re.ASCII | re.IGNORECASE
)


class BadEndpoint(ValueError):
    """The message does not quote a malformed URL, which may hold a secret."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    certificate_authority: str = ""  # A file, which takes the place of the system's roots.
    skips_verification: bool = False

    def __post_init__(self) -> None:
        if not _is_well_formed(self.url):
            raise BadEndpoint("the server must be a URL such as https://tiphys.example.com, with no user or query")
        if self.is_loopback:
            return
        if not self.uses_tls:
            raise BadEndpoint(f"a token is not sent to {self} in plain text; use https://, or `kubectl port-forward`")
        if self.skips_verification:
            raise BadEndpoint(
                f"a token is not sent to {self} unverified: --insecure-skip-tls-verify is only for localhost, "
                "so give --certificate-authority"
            )

    def __str__(self) -> str:
        return self.url

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url).scheme == "https"

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with contextlib.suppress(ValueError):
            return ip_address(host).is_loopback
        return host == "localhost"


def server_url(text: str) -> str:
    """As with kubectl, an address with no scheme means HTTPS."""
    text = text.strip()
    return (text if "://" in text else f"https://{text}").rstrip("/")


def _is_well_formed(url: str) -> bool:
    try:
        return bool(_URL.fullmatch(url)) and urlsplit(url).port != 0
    except ValueError:
        return False
