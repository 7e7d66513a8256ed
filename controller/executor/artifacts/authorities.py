"""The certificate authorities that Argo's executor would trust."""

import functools
import os
import ssl
import tempfile
from pathlib import Path
from typing import IO

from tiphys.controller.executor.paths import AGENT_CA_DIR

_kept: list[IO[bytes]] = []


def authorities_file() -> str:
    if not (system := ssl.get_default_verify_paths().cafile):
        import certifi

        system = certifi.where()
    return _bundle(system, (*os.environ.get("SSL_CERT_DIR", "").split(":"), AGENT_CA_DIR)).name


@functools.cache
def _bundle(system: str, folders: tuple[str, ...]) -> IO[bytes]:
    """Go reads every file in a folder of authorities, whereas OpenSSL reads only those with hashed names."""
    files = [each for folder in filter(None, folders) for each in sorted(Path(folder).glob("*")) if each.is_file()]
    bundle = tempfile.NamedTemporaryFile()  # noqa: SIM115 - It lasts as long as the process.
    bundle.write(b"\n".join(each.read_bytes() for each in (Path(system), *files)))
    bundle.flush()
    _kept.append(bundle)  # Of two threads that come at once, the cache keeps only one's.
    return bundle
