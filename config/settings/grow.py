"""Borrowed nodes: where `roost grow` gets them, and the engines that it asks."""

from .kinds import boolean, integer, optional, path, real, text, words

GROW = words("GROW", "", "The names of the sources to borrow nodes from, in order of preference.")
ENGINE = text("GROW_<name>_ENGINE", "<name>", "`slurm`, `htcondor`, `ssh`, or an engine of your own.")
MAX_NODES = optional(
    integer(
        "GROW_<name>_MAX_NODES",
        "",
        "The most allocations at once, queued ones included. Empty: 4, or over SSH one for each host.",
        minimum=0,
        maximum=10_000,
    )
)
CPUS = integer("GROW_<name>_CPUS", 1, "The cores of each allocation.", minimum=1, maximum=100_000)
MEMORY = text("GROW_<name>_MEMORY", "", "Its memory, in MiB or as `16GB`. Empty: 2 GB for each core.")
GPUS = integer("GROW_<name>_GPUS", 0, "Its GPUs.", minimum=0, maximum=1000)
WALLTIME = text(
    "GROW_<name>_WALLTIME",
    "",
    "How long it lasts, in seconds or as `2h30m`. Empty: an hour, or over SSH a year.",
)
IDLE = text("GROW_<name>_IDLE", "5m", "A node leaves after this long with no job.")
OPTIONS = text(
    "GROW_<name>_OPTIONS", "", "More arguments for the engine's submit command, quoted as in `sh`."
)
HOSTS = words("GROW_<name>_HOSTS", "", "The machines to log in to, for an engine such as `ssh`.")
ENVIRONMENT = text(
    "GROW_<name>_ENVIRONMENT", "", "Words such as `NAME=VALUE` for the engine's commands, quoted as in `sh`."
)
PYTHON = text(
    "GROW_<name>_PYTHON", "", "The node's Python, which has this release of Roost. Empty: the pool's."
)
SHARED_FILES = optional(
    boolean(
        "GROW_<name>_SHARED_FILES",
        "",
        "Whether the nodes see this machine's files at the same paths. Empty: only those of `slurm` do.",
    )
)
NODE_CONFIG = path("GROW_<name>_NODE_CONFIG", "", "A file of settings for the nodes, such as `START`.")

GROW_HOST = text(
    "GROW_HOST", "$(DETECTED_HOSTNAME)", "The name by which a cluster's nodes reach this machine."
)
GROW_PORT = integer(
    "GROW_PORT", 0, "The port that they connect to. 0: any that is free.", minimum=0, maximum=65535
)
GROW_INTERVAL = real(
    "GROW_INTERVAL", 5, "Seconds between comparisons of the waiting jobs with the nodes.", minimum=0.05
)
GROW_HORIZON = real(
    "GROW_HORIZON",
    60,
    "Nothing is requested for jobs that the present nodes will start within this many seconds.",
    minimum=1,
)
GROW_CONTACT_TIMEOUT = real(
    "GROW_CONTACT_TIMEOUT", 600, "A node leaves once its pool has been out of reach this long.", minimum=1
)

SUBMIT = text("GROW_ENGINE_<name>_SUBMIT", "", "The command that requests an allocation.")
STATE = text(
    "GROW_ENGINE_<name>_STATE",
    "",
    "The command that prints each allocation's name, id and state. Empty: one lasts while its submit runs.",
)
CANCEL = text("GROW_ENGINE_<name>_CANCEL", "", "The command that ends allocations.")
STUCK = text("GROW_ENGINE_<name>_STUCK", "", "A regular expression for states in which one will never start.")
PROLOGUE = text("GROW_ENGINE_<name>_PROLOGUE", "", "Lines of `sh` that run in an allocation before its node.")
