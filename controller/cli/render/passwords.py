"""Keeping the passwords in URLs out of what is printed."""

import re

_HIDDEN = "***"
_SECRET_NAME = r"[\w.-]*(?:password|passwd|pwd|secret|token|signature)"
# Up to the last @, since a password may hold any character. Treating a URL as a path turns its // into /.
_IN_USER_PART = re.compile(r"(:/{1,3}[^\s:/]*:)(?!\d{1,5}/\S{1,256}@sha\d+:)\S{1,512}(?=@)")
_IN_QUERY = re.compile(rf"([?&]{_SECRET_NAME}=)[^&\s]*[^&\s'\":,.)]", re.IGNORECASE)
# A whole argument may hold spaces too, or be libpq's `host=… password=…`.
_ARGUMENT = re.compile(
    rf"""[\s"']*(?:[-\w+:]+:/+(?:[^:/]*:(?!\d{{1,5}}/[^@]*$).*@|.*[?&]{_SECRET_NAME}=)|(?:\w+=\S*\s+)+password\s*=)""",
    re.IGNORECASE | re.DOTALL,
)


def without_passwords(text: str) -> str:
    return _IN_QUERY.sub(rf"\1{_HIDDEN}", _IN_USER_PART.sub(rf"\1{_HIDDEN}", text))


def is_url_with_password(argument: str) -> bool:
    return bool(_ARGUMENT.match(argument))
