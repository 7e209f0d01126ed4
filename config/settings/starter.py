"""Around a job: Chirp, PreCmd and PostCmd, and job hooks."""

from .kinds import boolean, expression, integer, path, real, text, words

ENABLE_CHIRP = boolean("ENABLE_CHIRP", True, "Whether this node's jobs may use Chirp at all.")
ENABLE_CHIRP_IO = boolean(
    "ENABLE_CHIRP_IO", True, "Whether a job with `want_io_proxy` may use its owner's files at the schedd."
)
ENABLE_CHIRP_UPDATES = boolean(
    "ENABLE_CHIRP_UPDATES",
    True,
    "Whether a job that asks may read and set its attributes, and write to its log.",
)
ENABLE_CHIRP_DELAYED = boolean("ENABLE_CHIRP_DELAYED", True, "Whether jobs may use `set_job_attr_delayed`.")
CHIRP_DELAYED_UPDATE_PREFIX = words(
    "CHIRP_DELAYED_UPDATE_PREFIX",
    "Chirp*",
    "The names that `set_job_attr_delayed` may set. Both the node and the schedd check them.",
)
CHIRP_DELAYED_UPDATE_MAX_ATTRS = integer(
    "CHIRP_DELAYED_UPDATE_MAX_ATTRS", 100, "How many attributes one run may set in that way.", minimum=0
)
STARTER_ALLOW_JOB_PRE_AND_POST_CMD = expression(
    "STARTER_ALLOW_JOB_PRE_AND_POST_CMD",
    "true",
    "If false for the slot and the job, a job with `PreCmd` or `PostCmd` is held.",
)
STARTER_JOB_HOOK_KEYWORD = text(
    "STARTER_JOB_HOOK_KEYWORD", "", "Selects the hooks for every job, whatever its `HookKeyword`."
)
STARTER_DEFAULT_JOB_HOOK_KEYWORD = text(
    "STARTER_DEFAULT_JOB_HOOK_KEYWORD", "", "Selects the hooks for a job whose `HookKeyword` selects none."
)
HOOK_PREPARE_JOB_BEFORE_TRANSFER = path(
    "<keyword>_HOOK_PREPARE_JOB_BEFORE_TRANSFER", "", "A program to run before a job's inputs are staged."
)
HOOK_PREPARE_JOB = path("<keyword>_HOOK_PREPARE_JOB", "", "A program to run once they are.")
HOOK_PREPARE_JOB_ARGS = text("<keyword>_HOOK_PREPARE_JOB_ARGS", "", "The arguments of both those programs.")
HOOK_UPDATE_JOB_INFO = path(
    "<keyword>_HOOK_UPDATE_JOB_INFO", "", "A program to run now and then while a job runs."
)
HOOK_JOB_EXIT = path("<keyword>_HOOK_JOB_EXIT", "", "A program to run when a job has ended.")
HOOK_JOB_EXIT_TIMEOUT = real(
    "<keyword>_HOOK_JOB_EXIT_TIMEOUT", 30, "Seconds after which that program is killed.", minimum=0
)
STARTER_INITIAL_UPDATE_INTERVAL = real(
    "STARTER_INITIAL_UPDATE_INTERVAL", 8, "Seconds from a job's start to its first update hook.", minimum=0
)
STARTER_UPDATE_INTERVAL = real("STARTER_UPDATE_INTERVAL", 300, "Seconds between update hooks.", minimum=0.1)
