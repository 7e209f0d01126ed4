"""HTCondor's settings that Roost does not read. A row in any section of the table takes precedence.

`DEFAULTS` lets configurations refer to them. `LACKING` has those that would change a result, which are warned
of. All others only tune HTCondor's machinery, and are accepted.
"""

DEFAULTS = {
    # Names that policy expressions are commonly written with.
    "ACTIVITYTIMER": "(time() - EnteredCurrentActivity)",
    "STATETIMER": "(time() - EnteredCurrentState)",
    "BACKGROUNDLOAD": "0.3",
    "HIGHLOAD": "0.5",
    "STARTIDLETIME": "15 * $(MINUTE)",
    "CONTINUEIDLETIME": "5 * $(MINUTE)",
    "MAXSUSPENDTIME": "10 * $(MINUTE)",
    "MAXVACATETIME": "10 * $(MINUTE)",
    "VANILLA": "5",
    "ISVANILLA": "(TARGET.JobUniverse == $(VANILLA))",
    "SMALLJOB": "(TARGET.ImageSize < (15 * 1024))",
    "MEDIUMJOB": "(TARGET.ImageSize >= (15 * 1024) && TARGET.ImageSize < (50 * 1024))",
    "BIGJOB": "(TARGET.ImageSize >= (50 * 1024))",
    # Folders.
    "RELEASE_DIR": "/usr",
    "BIN": "$(RELEASE_DIR)/bin",
    "SBIN": "$(RELEASE_DIR)/sbin",
    "LIBEXEC": "$(RELEASE_DIR)/libexec",
    "ETC": "$(LOCAL_DIR)",
    "LOCK": "$(LOG)",
    # Addresses and timers.
    "COLLECTOR_HOST": "$(CONDOR_HOST)",
    "COLLECTOR_PORT": "9618",
    "COUNT_HYPERTHREAD_CPUS": "true",
    "MASTER_UPDATE_INTERVAL": "300",
    "NEGOTIATOR_CYCLE_DELAY": "20",
    "NEGOTIATOR_INTERVAL": "60",
    "NEGOTIATOR_MIN_INTERVAL": "5",
    "SCHEDD_INTERVAL": "300",
    "SCHEDD_MIN_INTERVAL": "5",
    "UPDATE_INTERVAL": "300",
}

LACKING = {
    "machines join through BROKER_URL, and jobs do not move between pools": (
        "FLOCK_TO FLOCK_FROM FLOCK_*_HOSTS JOB_ROUTER_* CONDOR_VIEW_HOST CCB_ADDRESS HAD_LIST"
    ),
    "Roost runs only the vanilla, local and scheduler universes": (
        "DOCKER DOCKER_* SINGULARITY SINGULARITY_* JAVA JAVA_* VM_TYPE DEDICATEDSCHEDULER"
    ),
    "jobs are not confined in this way": (
        "CGROUP_MEMORY_LIMIT_POLICY CGROUP_*_EXPR MOUNT_UNDER_SCRATCH NAMED_CHROOT USE_PID_NAMESPACES"
        " ASSIGN_CPU_AFFINITY ENFORCE_CPU_AFFINITY SLOT*_CPU_AFFINITY STARTER_RLIMIT_AS"
        " ENCRYPT_EXECUTE_DIRECTORY STARTD_ENFORCE_DISK_LIMITS LVM_*"
    ),
    "Roost runs no such program": (
        "*_HOOK_* SCHEDD_CRON_JOBLIST STARTD_CRON_*_METRICS BENCHMARKS_JOBLIST FILETRANSFER_PLUGINS"
        " ENABLE_BACKFILL HIBERNATE DEFRAG_* SEC_CREDENTIAL_PRODUCER CLASSAD_USER_LIBS"
        " CLASSAD_USER_PYTHON_MODULES"
    ),
    "Roost writes no such file": "EVENT_LOG JOB_EPOCH_HISTORY* PER_JOB_HISTORY_DIR STARTD_HISTORY",
    "broker logins and the access settings decide who may do what": (
        "DENY_DAEMON DENY_NEGOTIATOR DENY_CONFIG DENY_ADVERTISE_* QUEUE_ALL_USERS_TRUSTED"
        " CERTIFICATE_MAPFILE SETTABLE_ATTRS_* ENABLE_RUNTIME_CONFIG ENABLE_PERSISTENT_CONFIG"
    ),
    "matching does not take it into account": (
        "CONSUMPTION_* NEGOTIATOR_*_CONSTRAINT NEGOTIATOR_MATCH_EXPRS"
        " NEGOTIATOR_IGNORE_USER_PRIORITIES NEGOTIATOR_CONSIDER_EARLY_PREEMPTION ALLOW_PSLOT_PREEMPTION"
        " USE_GLOBAL_JOB_PRIOS REMOTE_PRIO_FACTOR"
    ),
    "nodes do not apply it": (
        "STARTD_PARTITIONABLE_SLOT_ATTRS STARTD_EXPRS STARTD_NOCLAIM_SHUTDOWN STARTD_NAME SLOT*_EXECUTE"
        " STARTD_RESOURCE_PREFIX STARTD_CRON_*_CONDITION DAEMON_SHUTDOWN*"
    ),
    "DAGs do not apply it": (
        "DAGMAN_DEFAULT_NODE_LOG DAGMAN_PUT_FAILED_JOBS_ON_HOLD DAGMAN_SUBMIT_DELAY DAGMAN_*_MACHINE_ATTRS"
        " DAGMAN_INHERIT_ATTRS_PREFIX DAGMAN_REPORT_GRAPH_METRICS DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS"
    ),
    "the queue does not apply it": (
        "MAX_JOBS_PER_SUBMISSION MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER START_VANILLA_UNIVERSE SYSTEM_ON_*"
        " IMMUTABLE_JOB_ATTRS PROTECTED_JOB_ATTRS JOB_START_DELAY EXTENDED_SUBMIT_*"
    ),
}
"""By the reason that the warning gives, names and patterns in which * is any text."""

ALWAYS_ON = frozenset(
    {"DAGMAN_MUNGE_NODE_NAMES", "DAGMAN_GENERATE_SUBDAG_SUBMITS", "DAGMAN_REMOVE_NODE_JOBS"}
)
"""On in HTCondor by default, and warned of when they are turned off."""
