"""A folder of container images: content-addressed blobs, and one manifest for each name."""

import hashlib
import json
import platform
from pathlib import Path
from typing import Any

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "amd64"


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Images:
    def __init__(self, root: Path) -> None:
        self._blobs, self._names = root / "blobs", root / "names"
        self._blobs.mkdir(parents=True, exist_ok=True)
        self._names.mkdir(exist_ok=True)

    def add(self, name: str, layers: list[bytes], config: dict[str, Any]) -> None:
        parts = [self._put(layer, "layer.v1.tar") for layer in layers]
        rootfs = {"type": "layers", "diff_ids": [part["digest"] for part in parts]}
        image = {"architecture": ARCHITECTURE, "os": "linux", "config": {"Env": [PATH], **config}, "rootfs": rootfs}
        described = self._put(json.dumps(image).encode(), "config.v1+json")
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": parts})
        self._put(manifest.encode(), "manifest.v1+json")
        (self._names / name).write_text(manifest)

    def find(self, repository: str, reference: str) -> bytes | None:
        """A blob by its digest, or a manifest by its name's last part: busybox if unknown, and none for `missing`."""
        name = repository.rsplit("/", 1)[-1]
        if reference.startswith("sha256:"):
            files = [self._blobs / reference]
        else:
            fallback = [] if name == "missing" else ["busybox"]
            files = [self._names / key for key in (f"{name}:{reference}", name, *fallback)]
        return next((file.read_bytes() for file in files if file.is_file()), None)

    def _put(self, data: bytes, kind: str) -> dict[str, Any]:
        digest = digest_of(data)
        (self._blobs / digest).write_bytes(data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}
