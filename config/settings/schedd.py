"""The schedd: the queue and the history."""

from .kinds import boolean, expression, integer, path, real, words

MAX_JOBS_SUBMITTED = integer(
    "MAX_JOBS_SUBMITTED", 5_000_000, "The most jobs that the queue holds.", minimum=1
)
MAX_JOBS_PER_OWNER = integer(
    "MAX_JOBS_PER_OWNER", 2_000_000, "The most jobs that one user may have in the queue.", minimum=1
)
MAX_JOBS_PER_SUBMISSION = integer(
    "MAX_JOBS_PER_SUBMISSION",
    1_000_000,
    "The most jobs in one submission. Those under `max_materialize` or `max_idle` do not count.",
    minimum=1,
)
IMMUTABLE_JOB_ATTRS = words("IMMUTABLE_JOB_ATTRS", "", "Attributes that nobody may edit in a queued job.")
PROTECTED_JOB_ATTRS = words("PROTECTED_JOB_ATTRS", "", "Attributes that only QUEUE_SUPER_USERS may edit.")
MAX_JOBS_RUNNING = integer(
    "MAX_JOBS_RUNNING", 100_000, "The most jobs of this schedd that run on machines at once.", minimum=0
)
MAX_HISTORY_JOBS = integer(
    "MAX_HISTORY_JOBS", 1_000_000, "How many jobs the history keeps. The oldest go first.", minimum=1
)
MAX_EPOCH_HISTORY_ADS = integer(
    "MAX_EPOCH_HISTORY_ADS",
    1_000_000,
    "How many records the epoch history keeps: two for each run, and one for each transfer.",
    minimum=1,
)
JOB_EPOCH_HISTORY = path(
    "JOB_EPOCH_HISTORY", "", "A file that gets a copy of the epoch history, in HTCondor's text format."
)
JOB_EPOCH_HISTORY_DIR = path(
    "JOB_EPOCH_HISTORY_DIR",
    "",
    "A folder that gets such a file for each job. Roost never deletes them by itself.",
)
MAX_EPOCH_HISTORY_LOG = integer(
    "MAX_EPOCH_HISTORY_LOG", 20 << 20, "The size in bytes at which each of those files is rotated.", minimum=1
)
MAX_EPOCH_HISTORY_ROTATIONS = integer(
    "MAX_EPOCH_HISTORY_ROTATIONS",
    2,
    "How many older files of JOB_EPOCH_HISTORY are kept.",
    minimum=1,
    maximum=10_000,
)
TRANSFER_JOB_ATTRS = words(
    "TRANSFER_JOB_ATTRS",
    "NumShadowStarts",
    "Job attributes to copy into the epoch history's transfer records.",
)
INPUT_JOB_ATTRS = words("INPUT_JOB_ATTRS", "", "If set, replaces TRANSFER_JOB_ATTRS for inputs.")
OUTPUT_JOB_ATTRS = words("OUTPUT_JOB_ATTRS", "", "If set, replaces TRANSFER_JOB_ATTRS for outputs.")
CHECKPOINT_JOB_ATTRS = words(
    "CHECKPOINT_JOB_ATTRS", "", "If set, replaces TRANSFER_JOB_ATTRS for checkpoints."
)
SPAWN_JOB_ATTRS = words("SPAWN_JOB_ATTRS", "", "Job attributes to copy into the record of a run's start.")
EPOCH_JOB_ATTRS = {
    "SPAWN": SPAWN_JOB_ATTRS,
    "INPUT": INPUT_JOB_ATTRS,
    "OUTPUT": OUTPUT_JOB_ATTRS,
    "CHECKPOINT": CHECKPOINT_JOB_ATTRS,
}
RESERVED_SPOOL_MB = integer(
    "RESERVED_SPOOL_MB",
    16,
    "Submissions and spooled inputs are refused if they would leave less room than this on the schedd's disk,"
    " so that queued jobs can finish.",
    minimum=0,
)
USE_JOBSETS = boolean(
    "USE_JOBSETS",
    False,
    "Whether a user's jobs that share a `jobset` name form a set, as `htcondor jobset` needs.",
)
START_LOCAL_UNIVERSE = expression(
    "START_LOCAL_UNIVERSE", "TotalLocalJobsRunning < 200", "Whether one more local universe job may start."
)
START_SCHEDULER_UNIVERSE = expression(
    "START_SCHEDULER_UNIVERSE",
    "TotalSchedulerJobsRunning < 500",
    "Whether one more scheduler universe job, such as a DAG, may start.",
)
MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = integer(
    "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER",
    -1,
    "The most such jobs that one user runs. -1: no limit.",
    minimum=-1,
)
SCHEDULER_UNIVERSE_COOL_DOWN_DURATION = integer(
    "SCHEDULER_UNIVERSE_COOL_DOWN_DURATION",
    0,
    "Seconds that such a job waits to run again after an exit code other than 0. HTCondor's default is 300.",
    minimum=0,
)
SCHEDD_CLUSTER_INITIAL_VALUE = integer(
    "SCHEDD_CLUSTER_INITIAL_VALUE",
    1,
    "The least cluster id that is given out.",
    minimum=1,
    maximum=2_000_000_000,
)
MAX_TRANSFER_INPUT_MB = integer(
    "MAX_TRANSFER_INPUT_MB", -1, "The most input that a job may transfer, unless it sets its own. -1: any."
)
MAX_TRANSFER_OUTPUT_MB = integer(
    "MAX_TRANSFER_OUTPUT_MB", -1, "The most output that a job may transfer, unless it sets its own. -1: any."
)
BAD_NODE_FAILURES = integer(
    "BAD_NODE_FAILURES",
    3,
    "After this many of a cluster's jobs fail in a row on a node, the node is compared with the others. "
    "If they complete what it fails, it gets no more of that cluster for a while. 0: never.",
    minimum=0,
)
BAD_NODE_SECONDS = real(
    "BAD_NODE_SECONDS",
    120,
    "That while. Each time that the node fails again it is four times as long, up to twelve hours.",
    minimum=0,
)
SCHEDD_ENABLE_SSH_TO_JOB = expression(
    "SCHEDD_ENABLE_SSH_TO_JOB",
    "true",
    "Whether a job's owner may open a session in it. It reads the job's ad.",
)
