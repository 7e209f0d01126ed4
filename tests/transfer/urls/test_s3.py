"""HTCondor's forms of S3 URL. Signing sends nothing."""

import errno
from urllib.parse import parse_qs, urlsplit

import pytest

from roost.transfer.urls import s3


@pytest.mark.parametrize(
    ("url", "region", "signed", "signed_region"),
    [
        ("s3://b/d/k", "", "b.s3.amazonaws.com/d/k", "us-east-1"),
        ("s3://b/k", "eu-west-1", "b.s3.eu-west-1.amazonaws.com/k", "eu-west-1"),
        ("s3://Old_Name/k", "eu-west-1", "s3.amazonaws.com/Old_Name/k", "us-east-1"),
        ("s3://a.b.s3.us-west-2.amazonaws.com/k", "", "a.b.s3.us-west-2.amazonaws.com/k", "us-west-2"),
        ("s3://store.test:9000/b/a b%é", "", "store.test:9000/b/a%20b%25%C3%A9", "us-east-1"),
        ("gs://b/k", "", "storage.googleapis.com/b/k", "us-east-1"),
    ],
)
def test_a_url_is_signed_with_nothing_but_the_jobs_keys(url, region, signed, signed_region, monkeypatch):
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION"):
        monkeypatch.setenv(f"AWS_{name}", "daemons")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, "https://daemons.test")
    text = s3.sign("GET", url, region, b"id\n", b"s3cret\n")
    assert text.partition("?")[0] == f"https://{signed}"
    key_id, _, found_region, *_ = parse_qs(urlsplit(text).query)["X-Amz-Credential"][0].split("/")
    assert (key_id, found_region) == ("id", signed_region)
    assert "daemons" not in text
    assert "s3cret" not in text


@pytest.mark.parametrize(
    ("url", "region", "key"),
    [
        ("s3://b", "", b"k"),
        ("s3://store.test/b", "", b"k"),
        ("s3://me:s3cret@store.test/b/k", "", b"k"),
        ("s3://store.test:99999/b/k", "", b"k"),
        ("s3://store.test/a b/k", "", b"k"),
        ("s3://b/a/../k", "", b"k"),
        ("s3://b/k", "other.test/", b"k"),
        ("s3://b/k", "", b""),
        ("s3://b/k", "", b"key = s3cret"),
    ],
)
def test_what_cannot_be_signed_is_refused_without_showing_a_key(url, region, key):
    with pytest.raises(OSError, match="Invalid argument") as caught:
        s3.sign("PUT", url, region, b"id", key)
    assert caught.value.errno == errno.EINVAL
    assert "s3cret" not in str(caught.value)
