"""The token is the one that kubectl would send, and no error repeats it."""

import json
import os
import sys

import pytest
import yaml

from tiphys.controller.client.errors import NoToken
from tiphys.controller.client.tokens import TokenSource

V1 = "client.authentication.k8s.io/v1"


def write_kubeconfig(path, user, name="dev", **cluster):
    path.parent.mkdir(exist_ok=True)
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"user": f"{name}-user", "cluster": name}}],
        "users": [{"name": f"{name}-user", "user": user}],
        "clusters": [{"name": name, "cluster": {"server": "https://cluster.invalid", **cluster}}],
    }
    path.write_text(yaml.safe_dump(config))
    return str(path)


@pytest.fixture
def source(tmp_path):
    def with_user(user, **cluster):
        write_kubeconfig(tmp_path / ".kube/config", user, **cluster)
        return TokenSource()

    return with_user


@pytest.fixture
def plugin(tmp_path):
    """A user whose plugin lies beside the kubeconfig. It prints `status`, and notes each call in `calls`."""

    def user(status, script="", **settings):
        (tmp_path / ".kube").mkdir(exist_ok=True)
        answer = json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})
        file = tmp_path / ".kube/plugin"
        file.write_text(f"#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >> {tmp_path}/calls\n{script}\necho '{answer}'\n")
        file.chmod(0o755)
        return {"exec": {"apiVersion": V1, "command": "./plugin", **settings}}

    return user


def refusal(source):
    with pytest.raises(NoToken) as raised:
        source.token()
    assert "hunter2" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("given", ["abc", "Bearer abc", " abc\n"])
def test_a_given_token_needs_no_kubeconfig(given):
    assert TokenSource(given).token() == "abc"


@pytest.mark.parametrize("given", ["", "hunter2\r\nX-Other: 1", "hunter2 more", "hunter2é"])
def test_a_given_token_that_is_none_does_not_fall_back_on_the_kubeconfig(source, given):
    source({"token": "of-the-admin"})
    assert refusal(TokenSource(given)).startswith("the given token ")


def test_the_first_file_names_the_context_and_a_flag_outranks_it(tmp_path, monkeypatch):
    files = [write_kubeconfig(tmp_path / name, {"token": f"of-{name}"}, name) for name in ("a", "b")]
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), str(tmp_path / "empty"), *files]))
    sources = TokenSource(), TokenSource(context="b"), TokenSource(kubeconfig=files[1])
    assert [each.token() for each in sources] == ["of-a", "of-b", "of-b"]
    assert refusal(TokenSource(context="c")) == "the kubeconfig has no context 'c'"


def test_a_token_file_is_beside_the_kubeconfig_and_is_read_again(source, tmp_path):
    tokens = source({"tokenFile": "token", "token": "stand-in"})
    assert tokens.token() == "stand-in"
    (tmp_path / ".kube/token").write_text("rotated\n")
    assert (tokens.renew(), tokens.token(), tokens.renew()) == (True, "rotated", False)


def test_a_renewal_stays_with_its_context(source, tmp_path):
    (tokens := source({"token": "of-dev"})).token()
    write_kubeconfig(tmp_path / ".kube/config", {"token": "of-production"}, "production")
    with pytest.raises(NoToken, match="no context 'dev'"):
        tokens.renew()


def test_an_auth_provider_gives_its_id_token(source):
    assert source({"auth-provider": {"name": "oidc", "config": {"id-token": "a.b.c"}}}).token() == "a.b.c"


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (
            {"client-certificate-data": "hunter2"},
            "'dev-user' has only a client certificate, and the server needs a token",
        ),
        ({"username": "u", "password": "hunter2"}, "'dev-user' has no token; give --token"),
        ({"token": "hunter2", "as": "someone"}, "impersonates another"),
        ({"tokenFile": "absent"}, "cannot read the kubeconfig's tokenFile"),
        ({"token": ["hunter2"]}, "'dev-user' is invalid"),
        ({"token": "hunter2", "exec": {"command": "x"}}, "apiVersion"),
        ({"exec": {"apiVersion": V1, "command": "./absent", "installHint": "Install\nit."}}, ". Install it."),
    ],
)
def test_a_user_without_a_usable_token(source, user, message):
    assert message in refusal(source(user))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users:\n- token: hunter2: [", "is not YAML at line 2"),
        ("- hunter2", "is invalid"),
        ("{}", "has no current context"),
    ],
)
def test_a_bad_kubeconfig(tmp_path, text, message):
    (file := tmp_path / "config").write_text(text)
    assert message in refusal(TokenSource(kubeconfig=str(file)))


def test_no_kubeconfig():
    assert "there is no kubeconfig at" in refusal(TokenSource())


def test_a_plugin_gets_its_settings_and_shows_its_prompt(source, plugin, tmp_path, capfd):
    settings = {"args": ["Log in"], "env": [{"name": "AT", "value": "the portal"}], "provideClusterInfo": True}
    user = plugin({"token": "fresh"}, 'echo "$1 at $AT" >&2', interactiveMode="Never", **settings)
    (tmp_path / ".kube/ca").write_text("PEM")
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    assert source(user, **{"certificate-authority": "ca", "extensions": extensions}).token() == "fresh"
    assert capfd.readouterr() == ("", "Log in at the portal\n")
    cluster = {"server": "https://cluster.invalid", "certificate-authority-data": "UEVN", "config": {"audience": "x"}}
    assert json.loads((tmp_path / "calls").read_text())["spec"] == {"interactive": False, "cluster": cluster}


@pytest.mark.parametrize(("expiry", "calls"), [("2999-01-01T00:00:00Z", 1), (None, 1), ("2000-01-01T00:00:00Z", 2)])
def test_a_plugin_runs_again_only_once_its_token_has_expired(source, plugin, tmp_path, expiry, calls):
    tokens = source(plugin({"token": "fresh", "expirationTimestamp": expiry}))
    assert tokens.token() == tokens.token() == "fresh"
    assert len((tmp_path / "calls").read_text().splitlines()) == calls


@pytest.mark.parametrize(
    ("status", "settings", "message"),
    [
        ({"token": "hunter2"}, {"script": "echo hunter2; exit 3"}, "failed with exit code 3"),
        ({"token": "hunter2"}, {"script": "echo hunter2"}, "did not print an ExecCredential"),
        ({"token": "hunter2"}, {"apiVersion": f"{V1}beta1"}, f"answered in {V1}, and not in {V1}beta1"),
        ({"token": "hunter2"}, {"interactiveMode": "Always"}, "needs a terminal"),
        ({"clientCertificateData": "x", "clientKeyData": "hunter2"}, {}, "has only a client certificate"),
    ],
)
def test_a_plugin_that_gives_no_token(source, plugin, monkeypatch, status, settings, message):
    monkeypatch.setattr(sys, "stdin", None)
    assert message in refusal(source(plugin(status, **settings)))
