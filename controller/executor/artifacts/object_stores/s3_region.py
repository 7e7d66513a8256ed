"""Asking an S3 server for a bucket's region. Most helpers do, so it uses `urllib`, which is quick to import."""

import http.client
import ssl
import urllib.request

from tiphys.controller.executor.artifacts.authorities import authorities_file
from tiphys.controller.proxies import proxy_for

_TIMEOUT_SECONDS = 30


def region_of(bucket_url: str, ca_file: str | None) -> str:
    """A server names it even as it refuses a request with no signature. Empty if it does not, or does not answer."""
    request = urllib.request.Request(bucket_url, method="HEAD")
    opener = urllib.request.OpenerDirector()  # With only these handlers, no status is an error or is followed.
    if proxy := proxy_for(bucket_url):
        opener.add_handler(urllib.request.ProxyHandler({request.type: proxy}))
    try:
        if request.type == "https":
            tls = ssl.create_default_context(cafile=ca_file or authorities_file())
            opener.add_handler(urllib.request.HTTPSHandler(context=tls))
        opener.add_handler(urllib.request.HTTPHandler())
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            return str(response.headers.get("x-amz-bucket-region", ""))
    except (OSError, http.client.HTTPException):  # The real request is tried again, and then says what is wrong.
        return ""
