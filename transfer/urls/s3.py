"""s3:// and gs:// URLs, which are signed and then moved as https:// ones, as in HTCondor.

Signing uses no network, and only the job's own keys: never the daemon's environment or a metadata service.
"""

import errno
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..errors import refusal

if TYPE_CHECKING:
    from obstore.store import S3Credential

VALID_FOR = timedelta(hours=24)
DEFAULT_REGION = "us-east-1"
_URL = re.compile(r"s3://([\w.-]+(?::\d+)?)/(.+)", re.IGNORECASE | re.ASCII | re.DOTALL)
_AWS_HOST = re.compile(r"(.+)\.s3\.([\w-]+)\.amazonaws\.com")
_FORMS = (
    "write s3://BUCKET/KEY, s3://BUCKET.s3.REGION.amazonaws.com/KEY, s3://HOST/BUCKET/KEY or gs://BUCKET/KEY"
)


class S3Object(NamedTuple):
    endpoint: str
    bucket: str
    key: str
    region: str
    bucket_in_host: bool


def locate(url: str, region: str) -> S3Object:
    """Read one of HTCondor's forms of URL. A first part with a dot in it is a host. Raises OSError."""
    found = _URL.fullmatch(re.sub("(?i)^gs://", "s3://storage.googleapis.com/", url))
    if not found:
        raise refusal(errno.EINVAL, _FORMS)
    if not re.fullmatch(r"[\w-]*", region):
        raise refusal(errno.EINVAL, "aws_region is not the name of a region")
    host, key = found.groups()
    if "." not in host:
        if re.search("[A-Z_]", host):  # No host can have this old bucket's name.
            return S3Object("https://s3.amazonaws.com", host, key, DEFAULT_REGION, False)
        endpoint = f"https://{host}.s3.{region and region + '.'}amazonaws.com"
        return S3Object(endpoint, host, key, region or DEFAULT_REGION, True)
    if aws := _AWS_HOST.fullmatch(host):
        return S3Object(f"https://{host}", aws[1], key, aws[2], True)
    bucket, _, key = key.partition("/")
    if not key or not re.fullmatch(r"\w[\w.-]*", bucket, re.ASCII):
        raise refusal(errno.EINVAL, _FORMS)
    return S3Object(f"https://{host}", bucket, key, region or DEFAULT_REGION, False)


def sign(method: Literal["GET", "PUT"], url: str, region: str, key_id: bytes, secret_key: bytes) -> str:
    """The https:// URL that allows this one request. Raises OSError, whose text has neither key."""
    import obstore
    from obstore.store import S3Store

    place, keys = locate(url, region), (key_id.strip(), secret_key.strip())
    if not all(re.fullmatch(rb"[!-~]+", key) for key in keys):
        why = "aws_access_key_id_file and aws_secret_access_key_file must each name a file with only the key"
        raise refusal(errno.EINVAL, why)
    credential: S3Credential = {
        "access_key_id": keys[0].decode(),
        "secret_access_key": keys[1].decode(),
        "token": None,
        "expires_at": None,
    }
    try:
        store = S3Store(
            place.bucket,
            aws_endpoint_url_s3=place.endpoint,  # Unlike `endpoint`, no variable overrides it.
            s3_express=False,
            region=place.region,
            virtual_hosted_style_request=place.bucket_in_host,
            credential_provider=lambda: credential,
        )
        return obstore.sign(store, method, place.key, VALID_FOR)
    except (TypeError, ValueError, obstore.exceptions.BaseError):
        raise refusal(errno.EINVAL, "the bucket or the object's name is not valid") from None
