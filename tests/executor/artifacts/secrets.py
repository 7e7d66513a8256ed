"""Secrets for tests: the value is the key, unless the Secret is a file's path."""

from pathlib import Path


def reference(value: str | Path) -> dict:
    return {"name": "file" if isinstance(value, Path) else "text", "key": str(value)}


def secrets(name: str, key: str) -> bytes:
    return Path(key).read_bytes() if name == "file" else key.encode()
