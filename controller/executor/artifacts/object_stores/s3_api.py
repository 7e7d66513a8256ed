"""S3 requests that keep a key as it is written. obstore drops a slash at either end, and refuses `//`, `.` and `..`."""

import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from botocore.exceptions import ClientError, IncompleteReadError, ReadTimeoutError, ResponseStreamingError

from tiphys.controller.executor.artifacts.errors import ConnectionBroke, brief
from tiphys.controller.executor.artifacts.object_stores.stored_object import Parts
from tiphys.controller.executor.artifacts.streaming.concurrency import map_ahead
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, regrouped

_BROKEN_CONNECTION = (IncompleteReadError, ReadTimeoutError, ResponseStreamingError)


class S3Object:
    """A `StoredObject` that botocore reaches. Every request for content has `customer_key`, and a write `on_write`."""

    def __init__(
        self, client: Any, bucket: str, key: str, customer_key: dict[str, Any], on_write: dict[str, Any]
    ) -> None:
        self._client = client
        self._where = {"Bucket": bucket, "Key": key}
        self._access = self._where | customer_key
        self._on_write = on_write

    def size(self) -> int | None:
        try:
            return int(self._client.head_object(**self._access)["ContentLength"])
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                raise
        return None

    def read(self) -> Iterator[bytes]:
        with contextlib.closing(self._client.get_object(**self._access)["Body"]) as body:
            try:
                yield from iter(functools.partial(body.read, CHUNK_BYTES), b"")
            except _BROKEN_CONNECTION as error:
                raise ConnectionBroke(brief(error)) from error

    def write(self, content: bytes | Parts, content_type: str) -> None:
        request = self._access | self._on_write | {"ContentType": content_type}
        if isinstance(content, bytes):
            self._client.put_object(**request, Body=content)
        else:
            self._write_parts(self._client.create_multipart_upload(**request)["UploadId"], content)

    def _write_parts(self, upload: str, content: Parts) -> None:
        checksum = {name: value for name, value in self._on_write.items() if name == "ChecksumAlgorithm"}

        def send(part: tuple[int, bytes]) -> dict[str, Any]:
            number, body = part
            sent = self._client.upload_part(**self._access, **checksum, UploadId=upload, PartNumber=number, Body=body)
            return {"PartNumber": number} | {name: sent[name] for name in ("ETag", "ChecksumSHA256") if name in sent}

        bodies = enumerate(regrouped(content.chunks, content.part_bytes), 1)
        at_once = max(1, content.at_once - 1)  # botocore itself takes the memory of several parts.
        try:
            with ThreadPoolExecutor(at_once) as pool:
                parts = list(map_ahead(pool, send, bodies, at_once))
            self._client.complete_multipart_upload(**self._access, UploadId=upload, MultipartUpload={"Parts": parts})
        except Exception:
            with contextlib.suppress(Exception):  # The first error says more.
                self._client.abort_multipart_upload(**self._where, UploadId=upload)
            raise

    def delete(self) -> None:
        self._client.delete_object(**self._where)


def keys_starting(client: Any, bucket: str, prefix: str) -> Iterator[tuple[str, int]]:
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    listed = (each for page in pages for each in page.get("Contents", ()))
    return ((each["Key"], each.get("Size", 0)) for each in listed if not each["Key"].endswith("/"))
