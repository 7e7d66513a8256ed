"""NO_PROXY means what it does to Go. Only the choice is tested, so nothing is contacted."""

import pytest

from tiphys.controller.proxies import proxy_for


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("10.96.0.0/12", "https://10.100.0.1", "https://10.112.0.1"),
        ("a.example, fd00::/8", "https://[fd00::1]:443", "https://[fe00::1]"),
        ("10.0.0.1", "https://10.0.0.1:6443", "https://110.0.0.1"),
        ("example.com", "https://a.Example.com", "https://notexample.com"),
        (".example.com", "https://a.example.com", "https://example.com"),
        ("*.example.com", "https://a.b.example.com", "https://example.com"),
        ("example.com:443", "https://example.com", "https://example.com:8443"),
        ("not/a/range,,", "https://localhost:5000", "https://example.com"),
    ],
)
def test_what_is_exempt(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(direct), proxy_for(proxied)) == ("", "http://proxy:3128")
