"""Messages that both the collector and the negotiator send: their own ad, and a refusal."""

from roost.base.version import VERSION, VERSION_STRING, platform_string
from roost.classads import ClassAd
from roost.config import Config
from roost.config.advertised import advertised_settings
from roost.config.settings import pool, records
from roost.protocol.addresses import contact
from roost.protocol.messages.common import Refusal, WireAd
from roost.protocol.messages.matchmaking import Advertise


def advertise_daemon(my_type: str, config: Config, started: float, statistics: WireAd) -> Advertise:
    host = config[pool.FULL_HOSTNAME]
    ad = {
        "MyType": my_type,
        "Name": host,
        "Machine": host,
        "DaemonStartTime": int(started),
        "MyAddress": contact(host, my_type.lower()),
        "CondorVersion": VERSION_STRING,
        "RoostVersion": VERSION,
        "CondorPlatform": platform_string(),
    }
    added = advertised_settings(config, config[records.DAEMON_ATTRS[my_type]])
    return Advertise({}, {host: ClassAd({**added, **ad}).to_wire() | statistics})


def administrator_refusal(user: str, action: str) -> Refusal:
    return Refusal(
        f"Only an administrator may {action}, and {user} is not one.",
        "Administrators are named in ALLOW_ADMINISTRATOR or, without that, in QUEUE_SUPER_USERS.",
    )
