"""Nodes: their slots, their policy and the surroundings of their jobs."""

from .kinds import boolean, choice, expression, integer, optional, path, real, text, words

NUM_CPUS = integer(
    "NUM_CPUS", "$(DETECTED_CPUS_LIMIT)", "The cores that the node offers, real or not.", minimum=1
)
MAX_NUM_CPUS = integer("MAX_NUM_CPUS", 0, "A ceiling on `NUM_CPUS`. 0: none.", minimum=0)
MEMORY = integer("MEMORY", "$(DETECTED_MEMORY)", "The MiB of memory that the node has.", minimum=1)
RESERVED_MEMORY = integer(
    "RESERVED_MEMORY",
    0,
    "MiB of that memory which no slot gets. Where limits are enforced and neither this nor `MEMORY` is set:"
    " a twentieth, but at least 512 and at most a quarter.",
    minimum=0,
)
DISK = optional(
    integer("DISK", "", "The KiB of disk that the node has. Empty: what is free in `EXECUTE`.", minimum=1)
)
RESERVED_DISK = integer("RESERVED_DISK", 0, "MiB of that disk which no slot gets.", minimum=0)
MACHINE_RESOURCE = text(
    "MACHINE_RESOURCE_<name>", "", "A custom resource: how many there are, or a list of the devices' ids."
)
MACHINE_RESOURCE_NAMES = words(
    "MACHINE_RESOURCE_NAMES", "", "The custom resources to offer. Empty: all that are defined."
)
MACHINE_RESOURCE_INVENTORY = text(
    "MACHINE_RESOURCE_INVENTORY_<name>",
    "",
    "A command that prints `Detected<name>`, as a number or a list of ids, and any other attributes.",
)
OFFLINE_MACHINE_RESOURCE = words("OFFLINE_MACHINE_RESOURCE_<name>", "", "Ids of devices that no job gets.")
STARTD_DETECT_GPUS = text(
    "STARTD_DETECT_GPUS", "auto", "Unless empty or false, the node offers the GPUs that `nvidia-smi` lists."
)

NUM_SLOTS = integer("NUM_SLOTS", 1, "With no slot types: how many equal partitionable slots.", minimum=1)
SLOT_TYPE = text("SLOT_TYPE_<n>", "", "A slot type's share of the node, such as `cpus=2, memory=25%`.")
NUM_SLOTS_TYPE = integer("NUM_SLOTS_TYPE_<n>", 0, "How many slots of that type there are.", minimum=0)
SLOT_TYPE_PARTITIONABLE = boolean(
    "SLOT_TYPE_<n>_PARTITIONABLE", False, "Whether slots of that type are carved to fit each job."
)
SLOT_WEIGHT = expression("SLOT_WEIGHT", "Cpus", "What a slot counts for in fair share and quotas.")
MODIFY_REQUEST_EXPR = optional(
    expression(
        "MODIFY_REQUEST_EXPR_REQUEST<name>",
        "",
        "What a job gets of `Cpus`, `Memory` or `Disk`. Empty: its request, rounded up to 1, 128 or 1024.",
    )
)

STARTD_ATTRS = words("STARTD_ATTRS", "", "Settings that become attributes of every slot.")
SYSTEM_STARTD_ATTRS = words("SYSTEM_STARTD_ATTRS", "", "More of STARTD_ATTRS.")
STARTD_EXPRS = words("STARTD_EXPRS", "", "More of STARTD_ATTRS.")
STARTD_JOB_EXPRS = words("STARTD_JOB_EXPRS", "", "The older name of STARTD_JOB_ATTRS.")
STARTD_SLOT_EXPRS = words("STARTD_SLOT_EXPRS", "", "The older name of STARTD_SLOT_ATTRS.")
STARTD_JOB_ATTRS = words(
    "STARTD_JOB_ATTRS", "$(STARTD_JOB_EXPRS)", "Attributes of the running job that its slot shows."
)
STARTD_SLOT_ATTRS = words(
    "STARTD_SLOT_ATTRS",
    "$(STARTD_SLOT_EXPRS)",
    "Attributes of each configured slot that all slots show, as `slot1_State`.",
)
STARTD_LATCH_EXPRS = words(
    "STARTD_LATCH_EXPRS", "", "Settings whose value, and when it last changed, show as `XValue` and `XTime`."
)
LOAD_AVG = optional(
    real("LOAD_AVG", "", "A fixed load besides that of the jobs. Empty: the load is measured.", minimum=0)
)
KEYBOARD_IDLE = optional(
    integer("KEYBOARD_IDLE", "", "Fixed seconds since someone last typed. Empty: measured.", minimum=0)
)
CONSOLE_DEVICES = words("CONSOLE_DEVICES", "mouse, console", "The files in /dev that `ConsoleIdle` watches.")
POLLING_INTERVAL = real(
    "POLLING_INTERVAL", 5, "Seconds between measurements of the machine and of its jobs.", minimum=0.05
)

START = expression("START", "True", "Whether a job may start on the slot.")
RANK = expression(
    "RANK", "0.0", "Which jobs the slot prefers. A job of higher rank preempts the running one."
)
IS_OWNER = expression("IS_OWNER", "False", "Whether a slot with no job is in the Owner state.")
WANT_SUSPEND = expression(
    "WANT_SUSPEND", "False", "Whether a running job is subject to `SUSPEND`, not `PREEMPT`."
)
SUSPEND = expression("SUSPEND", "False", "Whether to stop a running job's processes.")
CONTINUE = expression("CONTINUE", "True", "Whether a job that `SUSPEND` stopped may go on.")
PREEMPT = expression("PREEMPT", "False", "Whether the job must leave, once its retirement time is up.")
WANT_VACATE = expression(
    "WANT_VACATE", "True", "Whether a job that must leave is warned before it is killed."
)
KILL = expression("KILL", "False", "Whether to kill a warned job without waiting longer.")
VANILLA_POLICY = {
    row.name: optional(expression(f"{row.name}_VANILLA", "", f"Replaces `{row.name}`."))
    for row in (WANT_SUSPEND, SUSPEND, CONTINUE, PREEMPT, WANT_VACATE, KILL)
}
"""Every job that runs in a slot is of the vanilla universe."""
WANT_HOLD = expression("WANT_HOLD", "False", "Whether a job that `PREEMPT` sends away is held.")
WANT_HOLD_REASON = optional(expression("WANT_HOLD_REASON", "", "The `HoldReason` of such a job."))
WANT_HOLD_SUBCODE = optional(expression("WANT_HOLD_SUBCODE", "", "The `HoldReasonSubCode` of such a job."))
MAX_JOB_RETIREMENT_TIME = expression(
    "MaxJobRetirementTime", "0", "Seconds that a job may run before preemption or draining can end it."
)
DEFAULT_DRAINING_START_EXPR = optional(
    expression(
        "DEFAULT_DRAINING_START_EXPR", "", "`START` while draining, if `condor_drain` has no `-start`."
    )
)
MACHINE_MAX_VACATE_TIME = expression(
    "MachineMaxVacateTime", "$(MaxVacateTime)", "The most seconds from a job's warning to its killing."
)
CLAIM_WORKLIFE = expression(
    "CLAIM_WORKLIFE", "1200", "Seconds after which a claim starts no more jobs. 0: one job. -1: no limit."
)
CHECK_REACTIVATE_AFTER_CHECKPOINT = boolean(
    "CHECK_REACTIVATE_AFTER_CHECKPOINT",
    True,
    "Whether a job gives up its slot at a checkpoint, once `CLAIM_WORKLIFE` is over or the slot is retiring.",
)
DISK_OVERRUN_MB = integer(
    "DISK_OVERRUN_MB",
    4096,
    "A job is held once its sandbox is this many MiB larger than its slot's `Disk`. -1: never.",
    minimum=-1,
)

STARTD_CRON_JOBLIST = words("STARTD_CRON_JOBLIST", "", "Names of programs whose output the slots show.")
STARTD_CRON_EXECUTABLE = path(
    "STARTD_CRON_<name>_EXECUTABLE", "", "The program. It prints `Name = value` lines."
)
STARTD_CRON_ARGS = text("STARTD_CRON_<name>_ARGS", "", "Its arguments, as in a submit file.")
STARTD_CRON_ENV = text("STARTD_CRON_<name>_ENV", "", "What is added to its environment, as in a submit file.")
STARTD_CRON_CWD = path("STARTD_CRON_<name>_CWD", "$(LOG)", "Its working folder.")
STARTD_CRON_MODE = choice(
    "STARTD_CRON_<name>_MODE",
    "Periodic",
    "Whether the period counts from its start or from its exit, or it runs only once.",
    ("Periodic", "WaitForExit", "OneShot"),
)
STARTD_CRON_PERIOD = text("STARTD_CRON_<name>_PERIOD", "", "Seconds, or a number with `s`, `m` or `h`.")
STARTD_CRON_KILL = boolean("STARTD_CRON_<name>_KILL", False, "Whether it is killed when it is next due.")
STARTD_CRON_PREFIX = text("STARTD_CRON_<name>_PREFIX", "", "Put before the name of each attribute.")
STARTD_CRON_SLOTS = words("STARTD_CRON_<name>_SLOTS", "", "The ids of the slots that show them. Empty: all.")
STARTD_CRON_RECONFIG_RERUN = boolean(
    "STARTD_CRON_<name>_RECONFIG_RERUN", False, "Whether condor_reconfig runs a OneShot program again."
)

STARTER_JOB_ENVIRONMENT = text(
    "STARTER_JOB_ENVIRONMENT", "", "Variables for every job, as in a submit file. A job's own prevail."
)
JOB_INHERITS_STARTER_ENVIRONMENT = boolean(
    "JOB_INHERITS_STARTER_ENVIRONMENT", False, "Whether jobs also get the daemon's own environment."
)
STARTER_NUM_THREADS_ENV_VARS = words(
    "STARTER_NUM_THREADS_ENV_VARS",
    "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS"
    " OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS"
    " TF_NUM_THREADS",
    "Variables that are set to the slot's `Cpus`.",
)
ENVIRONMENT_FOR_ASSIGNED = text(
    "ENVIRONMENT_FOR_Assigned<name>",
    "",
    "Variables that list a job's devices, each as `VAR` or as `VAR=/pattern/replacement/`.",
)
ENVIRONMENT_VALUE_FOR_UNASSIGNED = text(
    "ENVIRONMENT_VALUE_FOR_UnAssigned<name>", "", "Their value for a job that has no such device."
)
JOB_RENICE_INCREMENT = expression("JOB_RENICE_INCREMENT", "0", "The nice value of jobs, from 0 to 19.")
USER_JOB_WRAPPER = path("USER_JOB_WRAPPER", "", "A program that is given each job's command line to run.")
SLOT_USER = text(
    "SLOT<n>_USER",
    "",
    "In a shared pool, the account for jobs that cannot run as their owner. `<n>` is like `1` or `1_3`."
    " If it is not set, or the account is serving another user, the job gets a uid of its user's own.",
)
DEDICATED_EXECUTE_ACCOUNT_REGEXP = text(
    "DEDICATED_EXECUTE_ACCOUNT_REGEXP",
    "",
    "Owners' accounts that only jobs use here, so that what they leave in a shared `/tmp` is removed.",
)
MOUNT_UNDER_SCRATCH = text(
    "MOUNT_UNDER_SCRATCH",
    "/tmp,/var/tmp",
    "Folders of which each job gets its own, as a list or an expression. A personal pool must set it.",
)
MOUNT_PRIVATE_DEV_SHM = boolean(
    "MOUNT_PRIVATE_DEV_SHM", True, "Whether each job gets its own `/dev/shm`. A personal pool must set it."
)
DISABLE_SETUID = boolean(
    "DISABLE_SETUID", True, "Whether setuid programs give a job no rights. A personal pool must set it."
)
ENABLE_SSH_TO_JOB = expression(
    "ENABLE_SSH_TO_JOB",
    "true",
    "Whether a node lets a job's owner open a session in it. `MY` is the slot and `TARGET` the job.",
)
