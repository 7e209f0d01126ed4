"""The addresses of daemons and tools, and the MQTT topics between them.

An address is `LOGIN/CHANNEL`. The login starts with a role, and the broker lets a client publish only under
its own login, so a receiver may trust both. The channel tells one login's connections apart.
"""

import pwd
import re
from enum import StrEnum

Address = str

TOPIC_ROOT = "roost"
MAIN_CHANNEL = "main"
FILES_CHANNEL = "files"
ANYONE = "+/+"
"""Stands for every address in a subscription or an access rule."""


class Role(StrEnum):
    COLLECTOR = "collector"
    NEGOTIATOR = "negotiator"
    SCHEDD = "schedd"
    NODE = "node"
    USER = "user"


COLLECTOR: Address = f"{Role.COLLECTOR}/{MAIN_CHANNEL}"
NEGOTIATOR: Address = f"{Role.NEGOTIATOR}/{MAIN_CHANNEL}"


def login(role: Role, name: str) -> str:
    """The login of a schedd, node or user. Escaping keeps a name from adding topic levels or wildcards."""
    return f"{role}." + re.sub(r"[\x00-\x20%/+#:\x7f]", lambda found: f"%{ord(found[0]):02X}", name)


def address(role: Role, name: str, channel: str = MAIN_CHANNEL) -> Address:
    return f"{login(role, name)}/{channel}"


def account_name(uid: int) -> str:
    """Return a uid's user name, or its number if it has none, as is common in containers."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def user_address(user: str, host: str, channel: str) -> Address:
    """Return a tool's address. It names the login's host, as MQTT hides a sender's network address."""
    return address(Role.USER, f"{user}@{host}", channel)


def login_of(peer: Address) -> str:
    return peer.partition("/")[0]


def role_of(peer: Address) -> str:
    return login_of(peer).partition(".")[0]


def name_of(peer: Address) -> str:
    from urllib.parse import unquote

    return unquote(login_of(peer).partition(".")[2])


def short_host(name: str) -> str:
    """Return "cedar" for "Cedar.example.org" or "slot1@cedar"."""
    return name.lower().rpartition("@")[2].partition(".")[0]


def user_and_host(peer: Address) -> tuple[str, str]:
    user, _, host = name_of(peer).rpartition("@")
    return user, host


def with_channel(peer: Address, channel: str) -> Address:
    return f"{login_of(peer)}/{channel}"


def is_tool(peer: Address) -> bool:
    """Whether the peer is a command. On a machine with no user's login, root's commands use a daemon's."""
    return role_of(peer) == Role.USER or peer.partition("/")[2] not in (MAIN_CHANNEL, FILES_CHANNEL)


def contact(host: str, daemon: str = "") -> str:
    """Return a sinful string, for logs and ads. It reaches nothing, and only tells daemons apart."""
    return f"<0.0.0.0:0?alias={host}&sock={daemon}>" if daemon else f"<0.0.0.0:0?alias={host}>"


def in_topic(text: str) -> str:
    """Return a login or an address as topics spell it. RabbitMQ and NATS take a dot for a separator."""
    return text.replace(".", "%2E")


def topic(receiver: Address, sender: Address) -> str:
    return in_topic(plain_topic(receiver, sender))


def plain_topic(receiver: Address, sender: Address) -> str:
    """Return the topic with its dots, as release 0.1.0 has it. It serves only to refuse that release."""
    return f"{TOPIC_ROOT}/{receiver}/{sender}"


def inbox(receiver: Address) -> str:
    return topic(receiver, ANYONE)


def sender_of(received_topic: str) -> Address:
    return received_topic.split("/", 3)[3].replace("%2E", ".")
