"""The S3 tasks that need botocore: finding credentials as the AWS CLI does, assuming a role, creating a bucket."""

from typing import TYPE_CHECKING, Any

import botocore.session
from botocore.config import Config

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.object_stores.client_options import MAX_RETRIES
from tiphys.controller.executor.artifacts.streaming.concurrency import TRANSFERS_AT_ONCE
from tiphys.controller.proxies import proxies_for

if TYPE_CHECKING:
    from obstore.store import S3Config, S3Credential

_IMPLICIT_REGION = "us-east-1"  # S3 refuses a request that names it.


def credential(region: str, role: str) -> "S3Credential":
    session = botocore.session.Session()
    if role:
        reply = session.create_client("sts", region_name=region).assume_role(RoleArn=role, RoleSessionName="tiphys")
        access, key, token = (reply["Credentials"][each] for each in ("AccessKeyId", "SecretAccessKey", "SessionToken"))
    elif found := session.get_credentials():
        frozen = found.get_frozen_credentials()
        access, key, token = frozen.access_key, frozen.secret_key, frozen.token
    else:
        raise TransferError("s3.useSDKCreds: no AWS credentials were found")
    return {"access_key_id": access, "secret_access_key": key, "token": token, "expires_at": None}


def s3_client(
    url: str, region: str, virtual_hosted: bool, credentials: "S3Credential | None", ca_file: str | None
) -> Any:
    session = botocore.session.Session()
    if credentials:
        session.set_credentials(
            credentials["access_key_id"], credentials["secret_access_key"], credentials.get("token")
        )
    config = Config(
        s3={"addressing_style": "virtual" if virtual_hosted else "path"},
        signature_version="s3v4",
        retries={"mode": "standard", "max_attempts": MAX_RETRIES},
        read_timeout=300,
        max_pool_connections=TRANSFERS_AT_ONCE,
        proxies=proxies_for(url),
        # Not every server has Amazon's newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return session.create_client("s3", region_name=region, endpoint_url=url, verify=ca_file, config=config)


def create_bucket(client: Any, name: str, locking: bool, encryption: "S3Config") -> None:
    region = client.meta.region_name
    options: dict[str, Any] = {}
    if region != _IMPLICIT_REGION:
        options["CreateBucketConfiguration"] = {"LocationConstraint": region}
    if locking:
        options["ObjectLockEnabledForBucket"] = True
    try:
        client.create_bucket(Bucket=name, **options)
    except (client.exceptions.BucketAlreadyExists, client.exceptions.BucketAlreadyOwnedByYou):
        return
    if encryption:
        default = {"SSEAlgorithm": encryption["server_side_encryption"]}
        if "sse_kms_key_id" in encryption:
            default["KMSMasterKeyID"] = encryption["sse_kms_key_id"]
        rules = [{"ApplyServerSideEncryptionByDefault": default}]
        client.put_bucket_encryption(Bucket=name, ServerSideEncryptionConfiguration={"Rules": rules})
