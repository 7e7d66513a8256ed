"""An S3 bucket named `b` that keeps each key exactly as it was sent, as Amazon's does."""

import re
import uuid
from urllib.parse import parse_qs, unquote
from xml.sax.saxutils import escape

FOUND = {"ETag": "1", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}


def s3_bucket(objects: dict[str, bytes]):
    uploads: dict[str, dict[int, bytes]] = {}

    def answer_upload(request, key, fields):
        if "uploads" in fields:
            uploads[upload := str(uuid.uuid4())] = {}
            started = f"<InitiateMultipartUploadResult><UploadId>{upload}</UploadId></InitiateMultipartUploadResult>"
            return 200, {}, started.encode()
        parts = uploads[fields["uploadId"][0]]
        if request.method == "PUT":
            parts[int(fields["partNumber"][0])] = request.body
            return 200, FOUND, b""
        if request.method == "DELETE":
            return 204, {}, b""
        objects[key] = b"".join(parts[int(each)] for each in re.findall(rb"<PartNumber>(\d+)<", request.body))
        return 200, {}, b"<CompleteMultipartUploadResult><ETag>1</ETag></CompleteMultipartUploadResult>"

    def answer(request):
        path, _, query = request.path.partition("?")
        key = unquote(path).removeprefix("/b/")
        if "upload" in query and "list-type" not in query:
            return answer_upload(request, key, parse_qs(query, keep_blank_values=True))
        if "list-type" in query:
            prefix = parse_qs(query).get("prefix", [""])[0]
            entries = "".join(
                f"<Contents><Key>{escape(name)}</Key><Size>{len(objects[name])}</Size>"
                "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                for name in sorted(objects)
                if name.startswith(prefix) and not ("delimiter" in query and "/" in name.removeprefix(prefix))
            )
            below = {name.removeprefix(prefix).partition("/") for name in objects if name.startswith(prefix)}
            for folder in {first for first, slash, _ in below if slash and "delimiter" in query}:
                entries += f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>"
            return 200, {}, f"<ListBucketResult>{entries}</ListBucketResult>".encode()
        if request.method == "PUT":
            objects[key] = request.body
            return 200, FOUND, b""
        if request.method == "DELETE":
            objects.pop(key, None)
            return 204, {}, b""
        if key in objects and (asked := request.headers["Range"]):
            start, size = int(re.findall(r"\d+", asked)[0]), len(objects[key])
            return 206, FOUND | {"Content-Range": f"bytes {start}-{size - 1}/{size}"}, objects[key][start:]
        return (200, FOUND, objects[key]) if key in objects else (404, {}, b"")

    return answer
