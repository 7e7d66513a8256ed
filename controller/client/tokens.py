"""The caller's bearer token: the one that was given, or else the kubeconfig's."""

import re
from datetime import UTC, datetime

from tiphys.controller.client.errors import NoToken
from tiphys.controller.client.exec_plugin import run_plugin
from tiphys.controller.client.kubeconfig import Context, load_context

_TOKEN = re.compile(r"\s*(?:Bearer +)?([!-~]+)\s*", re.IGNORECASE)  # ARGO_TOKEN has that prefix.
_ADVICE = "give --token or set TIPHYS_TOKEN, for example to the output of `kubectl create token SERVICEACCOUNT`"


class TokenSource:
    """It keeps a token until that expires or is refused, since a plugin may be slow, or ask to log in."""

    def __init__(self, given: str | None = None, kubeconfig: str = "", context: str = "") -> None:
        self.origin = "the given token"  # For messages.
        self._given = given
        self._kubeconfig = kubeconfig
        self._context = context
        self._token = ""
        self._expiry: datetime | None = None

    def token(self) -> str:
        if not self._token or (self._expiry and self._expiry <= datetime.now(UTC)):
            self.renew()
        return self._token

    def renew(self) -> bool:
        """Whether there is another token now."""
        text = self._from_kubeconfig() if self._given is None else self._given
        if not (found := _TOKEN.fullmatch(text)):
            problem = "has a space or a character that no token has" if text.strip() else "is empty"
            raise NoToken(f"{self.origin} {problem}")
        old, self._token = self._token, found[1]
        return self._token != old

    def hidden_in(self, text: str) -> str:
        """A proxy's error may repeat the request's headers."""
        return text.replace(self._token, "***") if self._token else text

    def _from_kubeconfig(self) -> str:
        context = load_context(self._kubeconfig, self._context)
        self._context = context.name  # `kubectl config use-context` must not change whose token a renewal sends.
        subject = f"the kubeconfig's user '{context.user_name}'"
        self.origin = f"the token of {subject}"
        user = context.user
        if user.impersonates:
            raise NoToken(f"{subject} impersonates another, which the server does not do; {_ADVICE}")
        if user.token_file:
            return _from_file(context, user.token_file)
        if user.token:
            return user.token
        has_certificate = bool(user.client_certificate or user.client_certificate_data)
        if user.exec:
            status = run_plugin(user.exec, context)
            self._expiry = status.expiration_timestamp
            if status.token:
                return status.token
            has_certificate = bool(status.client_certificate_data)
        elif user.auth_provider and (id_token := (user.auth_provider.config or {}).get("id-token")):
            self.origin += ", which any kubectl command renews"
            return id_token
        problem = "has only a client certificate, and the server needs a token" if has_certificate else "has no token"
        raise NoToken(f"{subject} {problem}; {_ADVICE}")


def _from_file(context: Context, name: str) -> str:
    """As in kubectl, the file outranks a token beside it, which stands in if the file cannot be read."""
    path = context.user_folder / name
    try:
        return path.read_text("ascii", "replace")
    except OSError as error:
        if context.user.token:
            return context.user.token
        raise NoToken(f"cannot read the kubeconfig's tokenFile {path}: {error.strerror}") from None
