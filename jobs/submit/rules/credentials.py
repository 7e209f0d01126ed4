"""Submit rules for a job's X.509 proxy, bearer token and S3 keys. Only their paths go into the ad."""

import os

from ... import attributes as attr
from ...credentials import MAX_CREDENTIAL_BYTES, PROXY, S3_KEY_ID, S3_SECRET_KEY, TOKEN
from ..draft import Draft
from ..values import full_path
from . import file_checks

MIN_PROXY_LIFETIME_S = 120
CREDENTIAL_VARIABLES = frozenset({"X509_USER_PROXY", "BEARER_TOKEN_FILE"})
"""The variables of the environment that these rules read."""
_RENEW = "Make a new proxy, as with voms-proxy-init."


def proxy(job: Draft) -> None:
    command, path = "x509userproxy", job.text("x509userproxy")
    if job.boolean("use_x509userproxy") and not path:
        command = "use_x509userproxy"
        path = job.context.environment.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}"
    if path:
        path = job[PROXY] = full_path(job.string(attr.IWD), path)
        if job.context.touch_files:
            _describe_proxy(job, command, path)


def _describe_proxy(job: Draft, command: str, path: str) -> None:
    from ...x509 import read_proxy

    try:
        with open(path, "rb") as file:
            facts = read_proxy(file.read(MAX_CREDENTIAL_BYTES))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it holds no certificate"
        raise job.error_at(command, f"unable to read proxy file {path}: {cause}", hint=_RENEW) from None
    if (left_s := facts.expires_at - job.context.now) < MIN_PROXY_LIFETIME_S:
        raise job.error_at(
            command, "proxy has expired" if left_s < 0 else "proxy lifetime too short", hint=_RENEW
        )
    job["x509userproxysubject"], job["x509UserProxyExpiration"] = facts.subject, facts.expires_at
    if facts.email:
        job["x509UserProxyEmail"] = facts.email


def token(job: Draft) -> None:
    command, given = "use_scitokens", job.text("scitokens_file")
    path = given or job.context.environment.get("BEARER_TOKEN_FILE", "")
    wanted = bool(path) if job.text(command).lower() == "auto" else job.boolean(command)
    if wanted and not path:
        problem = (
            "No Scitokens filename specified. "
            "Expected either scitokens_file command or the BEARER_TOKEN_FILE environment variable to be set."
        )
        raise job.error_at(command, problem)
    if wanted or (wanted is None and given):
        file_checks.readable(job, "scitokens_file" if given else command, path)
        job[TOKEN] = full_path(job.string(attr.IWD), path)


def s3_keys(job: Draft) -> None:
    """A job that has an s3:// or gs:// URL, and no plug-in of its own for it, must name both keys."""
    for key, attribute in (("access_key_id_file", S3_KEY_ID), ("secret_access_key_file", S3_SECRET_KEY)):
        if path := job.text(command := f"aws_{key}"):
            file_checks.readable(job, command, path)
            job[attribute] = path
        elif {"s3", "gs"}.intersection(job.string("WantTransferPluginMethods").split(",")):
            from roost.config.settings.transfer import SIGN_S3_URLS

            if job.context[SIGN_S3_URLS] and f"my.{attribute.lower()}" not in job.lines:
                problem = f"[s3|gs]:// URLs require [s3|aws|gs]_{key} to be set."
                raise job.error_at(command, problem, hint=f"Put the key in a file, and add: {command} = FILE")
