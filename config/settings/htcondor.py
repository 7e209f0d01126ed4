"""HTCondor's settings that Roost does not read."""

DEFAULTS = {"NEGOTIATOR_INTERVAL": "60"}
