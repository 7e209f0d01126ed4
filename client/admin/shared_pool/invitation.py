"""An invitation: one word that holds all that a machine or a user needs to join a pool, secret included."""

import re
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, json

from roost.base.errors import UserError
from roost.base.text import tidy
from roost.config.node_files import check_host
from roost.protocol.addresses import Role, login

PREFIX = "roost1-"
MAX_INVITATION_CHARS = 16_384
USER_NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,31}"

PoolSetting = Literal[
    "BROKER_URL", "BROKER_NETWORK_IS_PRIVATE", "SCHEDD_NAME", "TIMEZONE", "JOB_DEFAULT_LEASE_DURATION"
]
"""The settings on which every machine of a pool must agree."""
PlainValue = Annotated[str, Meta(pattern=r"\A[^$\\\x00-\x1f]*\Z")]
"""A value that is literal text in a configuration file: no macro, escape or line break."""


class Invitation(Struct):
    """What `roost login add` prints and `roost join` takes: a login, and how to reach the pool."""

    role: Role
    name: str
    secret: str
    authority: str
    """The certificate of the authority that signed the broker's."""
    settings: dict[PoolSetting, PlainValue]

    @property
    def login(self) -> str:
        return checked_login(self.role, self.name)

    def __str__(self) -> str:
        return PREFIX + urlsafe_b64encode(zlib.compress(json.encode(self))).decode().rstrip("=")


def checked_login(role: Role, name: str) -> str:
    user, _, host = name.rpartition("@")
    if role == Role.USER and not re.fullmatch(USER_NAME, user):
        raise UserError(
            f"'{name}' cannot be the name of a user's login.",
            expected="USER@HOST: the user's name in the pool, and the machine that the login is for",
        )
    check_host(host if role == Role.USER else name)
    return login(role, name)


def read_invitation(text: str) -> Invitation:
    """Decode an invitation, which mail or a terminal may have broken into lines."""
    word = "".join(tidy(text).split())
    if not word.startswith(PREFIX) or len(word) > MAX_INVITATION_CHARS:
        raise UserError(
            "That is not an invitation.", expected=f"what `roost login add` printed, starting with {PREFIX}"
        )
    try:
        packed = urlsafe_b64decode(word.removeprefix(PREFIX) + "==")
        return json.decode(zlib.decompress(packed), type=Invitation)
    except (ValueError, zlib.error, DecodeError):
        raise UserError(
            "The invitation is damaged or cut short.", hint="Copy the whole of it again."
        ) from None
