"""HTCondor's security settings that Roost does not apply. A pool does not start with one.

A value that asks for no more than Roost does anyway passes. Roost always authenticates, by the kernel on a
Unix socket and by a secret at the broker, and its traffic is on loopback or in TLS unless the network is
declared private.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import split_list

from ..broker_url import Endpoint, broker_endpoints, is_loopback, listeners
from ..literals import literal_boolean
from ..settings import pool
from ..values import Config
from .unread import Unread, unread

_LOGINS = "Only a machine with a login can join: see `roost login --help`."
_ACCOUNTS = "Use file permissions and SLOT<n>_USER to limit what jobs can reach."

UNAPPLIED = {
    f"jobs are not confined in this way. {_ACCOUNTS}": ("NAMED_CHROOT USE_PID_NAMESPACES NO_JOB_NETWORKING"),
    "only a job that names an image runs in a container. A job transform can give each job one.": (
        "SINGULARITY_JOB USE_DEFAULT_CONTAINER"
    ),
    "sandboxes are not encrypted. Put EXECUTE on an encrypted disk.": "ENCRYPT_EXECUTE_DIRECTORY",
    f"daemons are not admitted by lists or expressions. {_LOGINS}": (
        "DENY_DAEMON* DENY_NEGOTIATOR* DENY_ADVERTISE_* DENY_CLIENT* COLLECTOR_REQUIREMENTS"
    ),
    "users are admitted only by ALLOW_ and DENY_ with READ, WRITE or ADMINISTRATOR. Use those.": (
        "DENY_READ_* DENY_WRITE_* DENY_ADMINISTRATOR_* DENY_OWNER* DENY_DEFAULT* HOSTDENY_*"
        " ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY JOB_OWNER_MUST_BE_FROM_UID_DOMAIN"
    ),
    "Roost knows its callers by logins, which last until they are removed. See `roost login --help`.": (
        "CERTIFICATE_MAPFILE KERBEROS_MAP_FILE AUTH_SSL_REQUIRE_CLIENT_* SEC_TOKEN_REVOCATION_EXPR"
        " SEC_TOKEN_MAX_AGE SEC_ISSUED_TOKEN_EXPIRATION"
    ),
    "owners can edit such attributes. List them in IMMUTABLE_JOB_ATTRS or PROTECTED_JOB_ATTRS.": (
        "SYSTEM_IMMUTABLE_JOB_ATTRS SYSTEM_PROTECTED_JOB_ATTRS SECURE_JOB_ATTRS SYSTEM_SECURE_JOB_ATTRS"
    ),
    "the audit log is always audit.log in LOG. See `roost audit`.": "*_AUDIT_LOG",
    "URLs are not told apart. A SUBMIT_REQUIREMENT can refuse jobs that name some.": (
        "PROTECTED_URL_TRANSFER_MAPFILE"
    ),
    "a job's own plug-ins run wherever URLs are transferred. ENABLE_URL_TRANSFERS = false stops both.": (
        "STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS"
    ),
    "a job gets a copy of its proxy, with all of its lifetime. Submit with a proxy that expires sooner.": (
        "DELEGATE_JOB_GSI_CREDENTIALS_LIFETIME"
    ),
    "Roost has no FIPS mode. Its ciphers are those of the system's OpenSSL.": "FIPS",
}
"""Names and patterns, keyed by the error's cause and advice. Each is accepted if it is turned off."""

ALWAYS_ON = {
    "SLOT<n>_USER names the account that runs a slot's jobs.": "STARTER_ALLOW_RUNAS_OWNER",
    "DENY_ADMINISTRATOR = * refuses administrators' commands.": "ALLOW_ADMIN_COMMANDS",
    "ALLOW_READ and ALLOW_WRITE limit who can use the pool at all.": "ENABLE_PEEK_JOB",
    "Keep secrets out of jobs' environments, or limit ALLOW_READ.": "HISTORY_CONTAINS_JOB_ENVIRONMENT",
}
"""Settings that cannot be turned off, keyed by what to do instead."""

DAEMON_LISTS = "ALLOW_DAEMON* ALLOW_NEGOTIATOR* ALLOW_ADVERTISE_* ALLOW_CLIENT*"
USER_LISTS = "ALLOW_READ_* ALLOW_WRITE_* ALLOW_ADMINISTRATOR_* ALLOW_OWNER* ALLOW_DEFAULT* HOSTALLOW_*"
_OWN_MACRO = (
    r"(ALLOW|DENY)_(READ|WRITE|ADMINISTRATOR|DAEMON|NEGOTIATOR|CLIENT|OWNER|DEFAULT)"
    r"(?!_(MASTER|COLLECTOR|NEGOTIATOR|SCHEDD|SHADOW|STARTD|STARTER|TOOL|SUBMIT|DAGMAN)$).+"
)
"""Only a subsystem's name may follow a level, so DENY_WRITE_USERS is a macro of the user's own."""
_ANYONE = r"\*(@\*)?(/\*)?"
_ANY_DAEMON = rf"{_ANYONE}|condor(_pool)?@[^/]+(/\*)?"
_BY_SECRET_OR_LESS = {"IDTOKEN", "IDTOKENS", "TOKEN", "TOKENS", "PASSWORD", "CLAIMTOBE", "ANONYMOUS"}
_NO_LIMIT = {"COLLECTOR_REQUIREMENTS": "true", "SEC_TOKEN_MAX_AGE": "-1", "SEC_ISSUED_TOKEN_EXPIRATION": "-1"}


class Unapplied(NamedTuple):
    setting: Unread
    cause: str

    def __str__(self) -> str:
        return (
            f"{self.setting.where}: {self.setting.name} = {self.setting.value} is not applied: {self.cause}"
        )


def check(config: Config) -> None:
    """Raise a UserError that names every security setting that Roost would not apply."""
    if found := list(unapplied(config)):
        raise UserError(
            "\n".join(map(str, found)),
            outcome="A pool does not run with less security than its configuration asks for.",
            hint=f"To do without, remove {'that line' if len(found) == 1 else 'those lines'}.",
        )


def unapplied(config: Config) -> Iterator[Unapplied]:
    return (Unapplied(each, cause) for each in unread(config) if (cause := _cause(each, config)))


def _cause(setting: Unread, config: Config) -> str | None:
    if not setting.value or _NO_LIMIT.get(setting.key) == setting.value.lower():
        return None
    if setting.key.startswith(("ALLOW_", "DENY_")) and re.fullmatch(_OWN_MACRO, setting.key):
        return None
    if setting.fits("BIND_ALL_INTERFACES"):
        is_unmet = setting.is_off and any(not each.host for each in listeners(config))
        return "the broker listens on every address. Name one in MOSQUITTO_LISTEN." if is_unmet else None
    if setting.fits("ENABLE_URL_TRANSFERS" if setting.is_off else "LIMIT_DIRECTORY_ACCESS"):
        return "Roost has no starter or shadow. Leave out the prefix."
    if setting.is_off:
        instead = setting.reason_in(ALWAYS_ON)
        return instead and f"it cannot be turned off. {instead}"
    if setting.fits("SEC_*_ENCRYPTION SEC_*_INTEGRITY"):
        return _plain_text(config) if _is_required(setting.value) else None
    if setting.fits("SEC_*_AUTHENTICATION_METHODS"):
        return _other_methods(setting, config)
    if setting.fits(f"{DAEMON_LISTS} {USER_LISTS}"):
        return _narrower_list(setting) if config[pool.SHARED_POOL] else None
    return setting.reason_in(UNAPPLIED)


def _is_required(value: str) -> bool:
    """HTCondor reads only the first letter, and takes YES and TRUE for REQUIRED."""
    return value[0].upper() in "RY" or literal_boolean(value) is True


def _beyond_loopback(config: Config) -> list[Endpoint]:
    endpoints = listeners(config) + (broker_endpoints(config) if config[pool.BROKER_URL] else [])
    return [each for each in endpoints if not is_loopback(each.host)]


def _plain_text(config: Config) -> str | None:
    plain = next((each for each in _beyond_loopback(config) if not each.secure), None)
    return plain and f"{plain} is plain text. Use mqtts://."


def _other_methods(setting: Unread, config: Config) -> str | None:
    methods = set(split_list(setting.value.upper()))
    is_local = not (config[pool.SHARED_POOL] and _beyond_loopback(config))
    if methods & _BY_SECRET_OR_LESS or ("FS" in methods and is_local):
        return None
    return "Roost authenticates by the kernel (FS) and, across machines, by a secret (IDTOKENS). Add those."


def _narrower_list(setting: Unread) -> str | None:
    """Why an ALLOW list cannot be applied. Only for a shared pool: a personal one admits only its owner."""
    is_for_daemons = setting.fits(DAEMON_LISTS)
    everyone = _ANY_DAEMON if is_for_daemons else _ANYONE
    if any(re.fullmatch(everyone, entry) for entry in split_list(setting.value)):
        return None
    if is_for_daemons:
        return f"daemons are not admitted by lists. {_LOGINS}"
    return "users are admitted only by ALLOW_READ, ALLOW_WRITE and ALLOW_ADMINISTRATOR. Use those."
