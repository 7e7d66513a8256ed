"""S3 requests that keep a key as it is written. obstore drops a slash at either end, and refuses `//`, `.` and `..`."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from botocore.exceptions import ClientError, IncompleteReadError, ReadTimeoutError, ResponseStreamingError

from tiphys.controller.executor.artifacts.object_stores.client_options import CHUNK_BYTES, MAX_RETRIES, part_bytes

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

    def read_into(self, file: IO[bytes]) -> None:
        for retries_left in range(MAX_RETRIES, -1, -1):
            file.seek(0)
            file.truncate()
            body = self._client.get_object(**self._access)["Body"]
            with contextlib.suppress(*(_BROKEN_CONNECTION if retries_left else ())), contextlib.closing(body):
                shutil.copyfileobj(body, file, CHUNK_BYTES)
                return

    def write(self, path: Path, content_type: str) -> None:
        request = self._access | self._on_write | {"ContentType": content_type}
        size = path.stat().st_size
        with path.open("rb") as file:
            if size <= part_bytes(size):
                self._client.put_object(**request, Body=file.read())
            else:
                upload = self._client.create_multipart_upload(**request)["UploadId"]
                self._write_parts(upload, iter(lambda: file.read(part_bytes(size)), b""))

    def _write_parts(self, upload: str, bodies: Iterator[bytes]) -> None:
        checksum = {name: value for name, value in self._on_write.items() if name == "ChecksumAlgorithm"}
        parts = []
        try:
            for number, body in enumerate(bodies, 1):
                sent = self._client.upload_part(
                    **self._access, **checksum, UploadId=upload, PartNumber=number, Body=body
                )
                parts.append({"PartNumber": number} | {k: sent[k] for k in ("ETag", "ChecksumSHA256") if k in sent})
            self._client.complete_multipart_upload(**self._access, UploadId=upload, MultipartUpload={"Parts": parts})
        except Exception:
            with contextlib.suppress(Exception):  # The first error says more.
                self._client.abort_multipart_upload(**self._where, UploadId=upload)
            raise

    def delete(self) -> None:
        self._client.delete_object(**self._where)


def keys_starting(client: Any, bucket: str, prefix: str) -> list[str]:
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return sorted(each["Key"] for page in pages for each in page.get("Contents", ()) if not each["Key"].endswith("/"))
