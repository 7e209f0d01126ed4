"""Submitting: what condor_submit adds to jobs."""

from .kinds import boolean, choice, integer, optional, text, words

DEFAULT_UNIVERSE = text("DEFAULT_UNIVERSE", "vanilla", "The universe of a job that names none.")
JOB_DEFAULT_REQUESTCPUS = text("JOB_DEFAULT_REQUESTCPUS", "1", "`request_cpus` for a job that has none.")
JOB_DEFAULT_REQUESTMEMORY = text(
    "JOB_DEFAULT_REQUESTMEMORY",
    "ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage,(ImageSize+1023)/1024)",
    "`request_memory` for a job that has none.",
)
SHARED_POOL_DEFAULT_REQUESTMEMORY = text(
    "SHARED_POOL_DEFAULT_REQUESTMEMORY",
    "512",
    "In a shared pool that does not set `JOB_DEFAULT_REQUESTMEMORY`, what a job that runs in a slot gets.",
)
JOB_DEFAULT_REQUESTDISK = text(
    "JOB_DEFAULT_REQUESTDISK", "DiskUsage", "`request_disk` for a job that has none."
)
JOB_DEFAULT_REQUESTGPUS = text("JOB_DEFAULT_REQUESTGPUS", "", "`request_gpus` for a job that has none.")
JOB_DEFAULT_LEASE_DURATION = text(
    "JOB_DEFAULT_LEASE_DURATION", "2400", "`job_lease_duration` for a job that has none."
)
JOB_DEFAULT_NOTIFICATION = text(
    "JOB_DEFAULT_NOTIFICATION", "Never", "`notification` for a job that has none."
)
DEFAULT_JOB_MAX_RETRIES = integer(
    "DEFAULT_JOB_MAX_RETRIES",
    2,
    "`max_retries` for a job that has only `retry_until` or `success_exit_code`.",
    minimum=0,
)
SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = choice(
    "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES",
    "IF_NEEDED",
    "`should_transfer_files` for a job that has none.",
    ("YES", "NO", "IF_NEEDED", "TRUE", "FALSE"),
)
NICE_USER_ACCOUNTING_GROUP_NAME = text(
    "NICE_USER_ACCOUNTING_GROUP_NAME", "nice-user", "The accounting group of jobs with `nice_user = true`."
)

APPEND_REQUIREMENTS = text(
    "APPEND_REQUIREMENTS", "", "An expression joined to every job's requirements with &&."
)
APPEND_REQ_VANILLA = text("APPEND_REQ_VANILLA", "", "Replaces APPEND_REQUIREMENTS for vanilla jobs.")
DEFAULT_RANK = text("DEFAULT_RANK", "", "`rank` for a job that has none.")
DEFAULT_RANK_VANILLA = text("DEFAULT_RANK_VANILLA", "", "Replaces DEFAULT_RANK for vanilla jobs.")
APPEND_RANK = text("APPEND_RANK", "", "An expression added to every job's rank.")
APPEND_RANK_VANILLA = text("APPEND_RANK_VANILLA", "", "Replaces APPEND_RANK for vanilla jobs.")
SUBMIT_ATTRS = words(
    "SUBMIT_ATTRS",
    "",
    "Macros to copy into every job as attributes. One written `+Name` wins over submit commands.",
)
SUBMIT_EXPRS = words("SUBMIT_EXPRS", "", "More of SUBMIT_ATTRS.")
SYSTEM_SUBMIT_ATTRS = words("SYSTEM_SUBMIT_ATTRS", "", "More of SUBMIT_ATTRS.")
SUBMIT_TEMPLATE_NAMES = words("SUBMIT_TEMPLATE_NAMES", "", "The names that `use template : NAME` may take.")
SUBMIT_TEMPLATE = text("SUBMIT_TEMPLATE_<name>", "", "The submit commands of one template.")
EXTENDED_SUBMIT_COMMANDS = text(
    "EXTENDED_SUBMIT_COMMANDS",
    "",
    "The site's own submit commands, a line `Name = example` for each. The example gives the value's type.",
)
EXTENDED_SUBMIT_HELPFILE = text(
    "EXTENDED_SUBMIT_HELPFILE", "", "A file or URL about them, which `condor_submit -capabilities` shows."
)

SUBMIT_ALLOW_GETENV = boolean("SUBMIT_ALLOW_GETENV", True, "Whether jobs may use `getenv = true`.")
SUBMIT_SKIP_FILECHECKS = boolean(
    "SUBMIT_SKIP_FILECHECKS",
    True,
    "Whether a missing input or an unwritable output or log is only a warning. If false, it is refused.",
)
SUBMIT_REQUEST_MISSING_UNITS = optional(
    choice(
        "SUBMIT_REQUEST_MISSING_UNITS",
        "",
        "What to do when a memory or disk request is a number with no unit.",
        ("warn", "error"),
    )
)
SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS = boolean(
    "SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS",
    True,
    "Whether `request_<name>` adds a clause to the job's requirements.",
)
SUBMIT_MAX_PROCS_IN_CLUSTER = integer(
    "SUBMIT_MAX_PROCS_IN_CLUSTER",
    0,
    "The most jobs in one submission; 0 leaves the built-in limit.",
    minimum=0,
)
WARN_ON_UNUSED_SUBMIT_FILE_MACROS = boolean(
    "WARN_ON_UNUSED_SUBMIT_FILE_MACROS", True, "Whether a line that nothing reads is warned of."
)
INTERACTIVE_SUBMIT_FILE = text(
    "INTERACTIVE_SUBMIT_FILE", "", "The submit file for a `condor_submit -interactive` that names none."
)
INTERACTIVE_CONNECT_TIMEOUT = integer(
    "INTERACTIVE_CONNECT_TIMEOUT",
    180,
    "Real seconds that a running interactive job waits for its first session. `condor_submit` reads it.",
    minimum=1,
)
