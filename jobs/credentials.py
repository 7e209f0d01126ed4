"""The credential files that a job names: an X.509 proxy, a bearer token and keys for S3.

The ad has only their paths. Their content travels beside a bundle's files, and never through a file store.
"""

from posixpath import basename, join
from typing import TYPE_CHECKING, NamedTuple

from . import attributes as attr

if TYPE_CHECKING:
    from roost.classads import ClassAd

PROXY, TOKEN = "x509userproxy", "ScitokensFile"
S3_KEY_ID, S3_SECRET_KEY = "EC2AccessKeyId", "EC2SecretAccessKey"
S3_KEY_NAMES = ("._condor_s3_key_id", "._condor_s3_secret_key")
"""The node signs URLs with these, and does not put them in the sandbox."""
MAX_CREDENTIAL_BYTES = 256 << 10

# By attribute: the name in transit, if it is not the file's own, and the variable with its path.
_KINDS = {
    PROXY: ("", "X509_USER_PROXY"),
    TOKEN: ("._condor_bearer_token", "BEARER_TOKEN_FILE"),
    S3_KEY_ID: (S3_KEY_NAMES[0], ""),
    S3_SECRET_KEY: (S3_KEY_NAMES[1], ""),
}


class CredentialFile(NamedTuple):
    attribute: str
    path: str
    name: str
    variable: str


def credential_files(job: "ClassAd", now: float) -> tuple[CredentialFile, ...]:
    return tuple(
        CredentialFile(
            attribute, join(job.string(attr.IWD, now, "/"), path), name or basename(path), variable
        )
        for attribute, (name, variable) in _KINDS.items()
        if attribute in job and (path := job.string(attribute, now, ""))
    )


def variables(job: "ClassAd", now: float, sandbox: str | None) -> dict[str, str]:
    """The variables that name the job's credentials. With no `sandbox`, they are read where they are."""
    return {
        file.variable: f"{sandbox}/{file.name}" if sandbox else file.path
        for file in credential_files(job, now)
        if file.variable
    }
