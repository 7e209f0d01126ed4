"""Administration: nodes that are down, settings for all nodes, and the audit log."""

from .kinds import expression, integer

ABSENT_REQUIREMENTS = expression(
    "ABSENT_REQUIREMENTS",
    "true",
    "Which nodes are remembered as down when they leave. It is tried on a node's slots when the node joins.",
)
ABSENT_EXPIRE_ADS_AFTER = integer(
    "ABSENT_EXPIRE_ADS_AFTER", 0, "Seconds after which a node that is down is forgotten. 0: never.", minimum=0
)
