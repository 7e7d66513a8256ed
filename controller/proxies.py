"""`HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, read as Go programs such as Argo read them.

Python's HTTP clients each know only a part of that: most miss address ranges, which clusters rely on.
"""

import os
from base64 import b64encode
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit


def proxy_for(url: str) -> str:
    """Empty for a direct connection."""
    target = urlsplit(url)
    proxy = _variable(f"{target.scheme.upper()}_PROXY")
    host = (target.hostname or "").rstrip(".")
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return ""
    port = str(target.port or (443 if target.scheme == "https" else 80))
    if any(_covers(entry.strip().lower(), host, port) for entry in _variable("NO_PROXY").split(",")):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def proxies_for(url: str) -> dict[str, str]:
    """As `requests`, botocore and urllib take it."""
    return {urlsplit(url).scheme: proxy} if (proxy := proxy_for(url)) else {}


def split_credentials(proxy: str) -> tuple[str, dict[str, str] | None]:
    """For aiohttp, whose errors quote a proxy's URL. It sends this header as Proxy-Authorization."""
    parts = urlsplit(proxy)
    if parts.username is None:
        return proxy, None
    login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), {"Authorization": f"Basic {login}"}


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text.strip("[]"))
    except ValueError:
        return None


def _covers(entry: str, host: str, port: str) -> bool:
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    name, colon, only_port = entry.rpartition(":")
    if not colon or _address(entry):
        name, only_port = entry, ""
    if not name or only_port not in ("", port):
        return False
    if address:
        return address == _address(name)
    suffix = name.removeprefix("*")
    return host.endswith(suffix) if suffix.startswith(".") else host == name or host.endswith(f".{name}")
