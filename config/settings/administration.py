"""Administration: nodes that are down, settings for all nodes, and the audit log."""

from .kinds import boolean, expression, integer, optional, path

ABSENT_REQUIREMENTS = expression(
    "ABSENT_REQUIREMENTS",
    "AllocationSource =?= undefined",
    "Which nodes are remembered as down when they leave. By default, all but borrowed ones.",
)
ABSENT_EXPIRE_ADS_AFTER = integer(
    "ABSENT_EXPIRE_ADS_AFTER", 0, "Seconds after which a node that is down is forgotten. 0: never.", minimum=0
)
ALL_NODES_CONFIG_FILE = path(
    "ALL_NODES_CONFIG_FILE",
    "$(LOCAL_DIR)/all-nodes.conf",
    "On the central machine, the file of settings that every node gets. It need not exist.",
)
TRUST_CENTRAL_SETTINGS = optional(
    boolean(
        "TRUST_CENTRAL_SETTINGS",
        "",
        "Whether that file may set what runs as root on this node. Empty: only on the central machine.",
    )
)
AUDIT_LOG = path(
    "AUDIT_LOG",
    "$(LOG)/audit.log",
    "The record of who changed what, readable by the pool's owner. Empty: none.",
)
MAX_AUDIT_LOG = integer("MAX_AUDIT_LOG", 50 * 2**20, "The bytes at which it is rotated. 0: never.", minimum=0)
MAX_NUM_AUDIT_LOG = integer(
    "MAX_NUM_AUDIT_LOG", 20, "How many rotated files of it are kept.", minimum=1, maximum=10_000
)
