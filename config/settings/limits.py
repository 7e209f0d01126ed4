"""Resource limits: keeping each job within its share of a machine."""

from .kinds import boolean, choice, expression, integer, optional, text

ENFORCE_JOB_LIMITS = boolean(
    "ENFORCE_JOB_LIMITS",
    "$(SHARED_POOL)",
    "Whether jobs are kept within their requests. Unless it is set, a `CGROUP_MEMORY_LIMIT_POLICY` that is"
    " set to `hard` or `custom` also turns this on.",
)
BASE_CGROUP = text(
    "BASE_CGROUP",
    "htcondor",
    "How the names of the jobs' cgroups begin, below the daemon's own. Empty: no cgroups are used.",
)
CREATE_CGROUP_WITHOUT_ROOT = boolean(
    "CREATE_CGROUP_WITHOUT_ROOT", False, "Whether a daemon that is not root's uses a cgroup delegated to it."
)
CGROUP_MEMORY_LIMIT_POLICY = choice(
    "CGROUP_MEMORY_LIMIT_POLICY",
    "hard",
    "A job's memory limit: its slot's `Memory`, `CGROUP_HARD_MEMORY_LIMIT_EXPR`, or none.",
    ("hard", "custom", "none"),
)
CGROUP_HARD_MEMORY_LIMIT_EXPR = optional(
    expression(
        "CGROUP_HARD_MEMORY_LIMIT_EXPR",
        "",
        "The `custom` limit in MiB, with the slot as `MY` and the job as `TARGET`. No number: `Memory`.",
    )
)
CGROUP_IGNORE_CACHE_MEMORY = boolean(
    "CGROUP_IGNORE_CACHE_MEMORY", True, "Whether `MemoryUsage` leaves out the page cache of a job's cgroup."
)
DISABLE_SWAP_FOR_JOB = boolean(
    "DISABLE_SWAP_FOR_JOB", True, "Whether a job at its memory limit is held and not swapped out."
)
STARTER_HIDE_GPU_DEVICES = boolean(
    "STARTER_HIDE_GPU_DEVICES", True, "Whether a job is denied the NVIDIA GPUs that are not assigned to it."
)
STARTD_ENFORCE_DISK_LIMITS = boolean(
    "STARTD_ENFORCE_DISK_LIMITS",
    True,
    "Whether a job with a `request_disk` is held as soon as its sandbox outgrows its slot's `Disk`.",
)
MAX_PROCESSES_PER_CPU = integer(
    "MAX_PROCESSES_PER_CPU",
    1024,
    "The processes and threads that a job may have at once, for each of its cores.",
    minimum=1,
)
LOCAL_UNIVERSE_MEMORY = integer(
    "LOCAL_UNIVERSE_MEMORY",
    "$(DETECTED_MEMORY) / 2",
    "The MiB for all of a schedd's local and scheduler jobs. One user may use half of it.",
    minimum=10,
)
