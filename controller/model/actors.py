"""Who submitted or changed a Workflow, by the labels that Argo Server gives it."""

from collections.abc import Mapping

from tiphys.controller.model.events.values import Actor
from tiphys.controller.model.names import ARGO
from tiphys.controller.model.wording import joined

ACTION_LABEL = f"{ARGO}action"


def labelled(labels: Mapping[str, str], role: str) -> Actor:
    """`role` is `creator` or `actor`."""
    user, email, username = (labels.get(f"{ARGO}{role}{part}", "") for part in ("", "-email", "-preferred-username"))
    return Actor(user, email, username, labels.get(ACTION_LABEL, "") if role == "actor" else "")


def user_of(actor: Actor) -> str:
    """Empty if the labels name nobody."""
    first, *others = [*dict.fromkeys(filter(None, (actor.user, actor.username, actor.email)))] or [""]
    return f"{first} ({', '.join(others)})" if others else first


def describe_actor(actor: Actor | None) -> str:
    actor = actor or Actor()
    return joined(" with ", user_of(actor) or "someone", actor.manager and f"the client {actor.manager}")
