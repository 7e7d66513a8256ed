"""Why a request is not answered. Each message is for the caller, and says nothing of what they may not see."""


class Refusal(Exception):
    status = 400


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also for what the caller may not see, so that the two cannot be told apart."""

    status = 404


class TooLarge(Refusal):
    status = 413


class TooManyRequests(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503
