"""The log in PostgreSQL. Import it only for a log that is there: asyncpg is an extra."""

import importlib.util

from tiphys.store.errors import LogError

if not importlib.util.find_spec("asyncpg"):
    raise LogError("a PostgreSQL log needs the extra `postgresql`: pip install 'tiphys[postgresql]'")
