"""What is sent to each object store, as a stand-in sees it. tests/cluster/steps/test_stores.py has a real S3 server."""

import base64
import json
import os

import pytest

from tests.executor.artifacts.secrets import reference, secrets
from tests.executor.artifacts.servers import certified, serving
from tiphys.controller.executor.artifacts import transfer

KEYS = {"accessKeySecret": reference("id\n"), "secretKeySecret": reference("key")}
FOUND = {"ETag": "1", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
ROLE = b"""<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>assumed</AccessKeyId>
<SecretAccessKey>a</SecretAccessKey><SessionToken>b</SessionToken></Credentials></AssumeRoleResult></AssumeRoleResponse>"""


@pytest.fixture(autouse=True)
def no_ambient_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)


def store(request):
    if request.method == "POST":
        return 200, {}, ROLE
    return 200, FOUND | {"x-amz-bucket-region": "eu-north-1"}, b"" if request.method == "PUT" else b"text"


def s3(server, **fields) -> dict:
    location = {
        "endpoint": f"127.0.0.1:{server.port}",
        "insecure": server.scheme == "http",
        "bucket": "b",
        "key": "a.txt",
    }
    return {"s3": location | fields}


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(artifact):
        (tmp_path / "source").write_text("text")
        transfer.save(artifact | {"archive": {"none": {}}}, tmp_path / "source", secrets)
        assert transfer.text_of(artifact, secrets, 10) == "text"

    return round_trip


def test_an_s3_endpoint_may_end_in_a_slash(round_trip):
    with serving(store) as server:
        round_trip(s3(server, **KEYS, endpoint=f"127.0.0.1:{server.port}/"))
    assert server.requests[1].path == "/b/a.txt"


def test_s3_finds_the_region_and_signs(round_trip):
    with serving(store) as server:
        round_trip(s3(server, **KEYS, sessionTokenSecret=reference("token")))
    put = server.requests[1]
    assert (put.path, put.body, put.headers["Content-Type"]) == ("/b/a.txt", b"text", "text/plain")
    assert "Credential=id/" in put.headers["Authorization"] and "/eu-north-1/" in put.headers["Authorization"]
    assert put.headers["x-amz-security-token"] == "token"


@pytest.mark.parametrize(
    ("options", "header", "value"),
    [
        ({}, "", "AES256"),
        ({"kmsKeyId": "kms"}, "-aws-kms-key-id", "kms"),
        ({"serverSideCustomerKeySecret": reference("password")}, "-customer-algorithm", "AES256"),
    ],
)
def test_s3_encrypts_at_a_server_with_its_own_ca(round_trip, tmp_path, options, header, value):
    tls, certificate, _ = certified(tmp_path)
    fields = {"caSecret": reference(certificate), "encryptionOptions": options | {"enableEncryption": True}}
    with serving(store, tls) as server:
        round_trip(s3(server, **KEYS, **fields, bucket="bucket"))
    assert server.requests[1].headers[f"x-amz-server-side-encryption{header}"] == value


@pytest.mark.parametrize(("fields", "signer"), [({"useSDKCreds": True}, "own"), ({"roleARN": "a" * 20}, "assumed")])
def test_s3_takes_the_credentials_of_amazons_tools(round_trip, monkeypatch, fields, signer):
    with serving(store) as server:
        for name, value in {"ACCESS_KEY_ID": "own", "SECRET_ACCESS_KEY": "a", "ENDPOINT_URL_STS": server.url}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        round_trip(s3(server, region="eu-west-1", **fields))
    assert f"Credential={signer}/" in server.requests[-1].headers["Authorization"]


def test_s3_makes_a_bucket_as_it_is_told(round_trip):
    fields = {"createBucketIfNotPresent": {"objectLocking": True}, "encryptionOptions": {"enableEncryption": True}}
    with serving(store) as server:
        round_trip(s3(server, region="eu-west-1", **KEYS, **fields))
    bucket, encryption, put, *_ = server.requests
    assert (bucket.path, bucket.headers["x-amz-bucket-object-lock-enabled"]) == ("/b", "true")
    assert b"eu-west-1" in bucket.body and b"AES256" in encryption.body and put.headers["x-amz-checksum-sha256"]


@pytest.mark.parametrize(("key", "complaint"), [("a/../../escaped", "illegal"), ("a/in", "")])
def test_a_listing_cannot_lead_out_of_the_folder(tmp_path, key, complaint):
    def answer(request):
        entry = f"<Key>{key}</Key><Size>4</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
        listing = f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>".encode()
        return (404, {}, b"") if request.path == "/b/a" else (200, FOUND, listing if "?" in request.path else b"text")

    with serving(answer) as server:
        try:
            transfer.load(s3(server, **KEYS, key="a"), tmp_path / "new", secrets)
        except transfer.TransferError as error:
            assert complaint and complaint in str(error)
    assert [path.name for path in tmp_path.rglob("*")] == ([] if complaint else ["new", "in"])


def test_gcs(round_trip, tmp_path, monkeypatch):
    tls, certificate, _ = certified(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serving(store, tls) as server:
        account = {"gcs_base_url": server.url, "disable_oauth": True}
        account |= dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        round_trip({"gcs": {"bucket": "b", "key": "a", "serviceAccountKeySecret": reference(json.dumps(account))}})
    assert (server.requests[0].path, server.requests[0].body) == ("/b/a", b"text")


@pytest.mark.parametrize("key", [base64.b64encode(b"key").decode(), "?sv=1&sig=a"])
def test_azure_takes_an_account_key_or_a_signature(round_trip, key):
    with serving(store) as server:
        location = {"endpoint": f"{server.url}/me", "container": "c", "blob": "a"}
        round_trip({"azure": location | {"accountKeySecret": reference(key)}})
    path, signed = server.requests[0].path, server.requests[0].headers.get("Authorization", "")
    assert (path, signed[:13]) == ((f"/me/c/a{key}", "") if "sig" in key else ("/me/c/a", "SharedKey me:"))
