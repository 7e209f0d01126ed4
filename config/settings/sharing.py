"""Shared pools: Mosquitto, and the network that it is reached over."""

from .kinds import boolean, text, words

MOSQUITTO_LISTEN = words(
    "MOSQUITTO_LISTEN",
    "",
    "Where this master runs Mosquitto, as `mqtts://address:port` (no address: all). Empty: it does not.",
)
BROKER_PUBLIC_URL = text(
    "BROKER_PUBLIC_URL",
    "$(BROKER_URL)",
    "How other machines reach that Mosquitto. It goes into invitations and into the certificate.",
)
ALLOW_GUEST_DAGS = boolean(
    "ALLOW_GUEST_DAGS",
    True,
    "Whether a user with no account on the schedd's machine may run a DAG, and so its scripts, there.",
)
BROKER_NETWORK_IS_PRIVATE = boolean(
    "BROKER_NETWORK_IS_PRIVATE",
    False,
    "Whether no stranger can listen on the way to the broker, so that `mqtt://` will do beyond loopback.",
)
