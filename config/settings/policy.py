"""Access and job policy: who may do what, and the rules that every job meets."""

from .kinds import boolean, expression, integer, optional, real, text, words

ALLOW_READ = words(
    "ALLOW_READ", "", "Who may look at a shared pool, as `user@domain/host` with `*`. Empty: every login."
)
DENY_READ = words("DENY_READ", "", "Who may do nothing, whatever the ALLOW settings say.")
ALLOW_WRITE = words(
    "ALLOW_WRITE", "", "Who may submit jobs to a shared pool and change their own. Empty: all who may read."
)
DENY_WRITE = words("DENY_WRITE", "", "Who may not submit or change jobs, whatever the ALLOW settings say.")
ALLOW_ADMINISTRATOR = words(
    "ALLOW_ADMINISTRATOR",
    "",
    "Who may set the clock and priorities, pause queues and drain nodes. Empty: the queue's super users.",
)
DENY_ADMINISTRATOR = words("DENY_ADMINISTRATOR", "", "Who may not, whatever the ALLOW settings say.")
QUEUE_SUPER_USERS = words(
    "QUEUE_SUPER_USERS",
    "root, condor",
    "The users and `%groups` who may change, and see all of, anyone's jobs.",
)
PERSONAL_CONDOR_IS_SUPER_USER = boolean(
    "PERSONAL_CONDOR_IS_SUPER_USER", True, "Whether a personal pool's user counts as one of them."
)
GROUP_USERS = words(
    "GROUP_USERS_<group>",
    "",
    "The users and `%groups` of a shared pool who may charge jobs to this accounting group. `*`: all.",
)
ACCOUNTING_SUPER_USERS = words(
    "ACCOUNTING_SUPER_USERS",
    "",
    "The users and `%groups` who may charge jobs to any group or user, as the queue's super users may.",
)
ENABLE_CLOCK_CHANGES = optional(
    boolean(
        "ENABLE_CLOCK_CHANGES",
        "",
        "Whether an administrator may move the pool's clock. Empty: only in a personal pool.",
    )
)
CLASSAD_LIFETIME = integer(
    "CLASSAD_LIFETIME",
    900,
    "Seconds for which an ad from `condor_advertise` lasts, unless it has a `ClassAdLifetime`. A daemon's ads"
    " last as long as its connection.",
    minimum=1,
)

PERIODIC_EXPR_INTERVAL = real(
    "PERIODIC_EXPR_INTERVAL",
    1,
    "Seconds between looks at the jobs whose policy reads the time. 0: periodic expressions are off.",
    minimum=0,
)
SYSTEM_PERIODIC = optional(
    expression(
        "SYSTEM_PERIODIC_<rule>",
        "",
        "When to act on any job. The rule is `HOLD`, `RELEASE`, `REMOVE` or `VACATE`, maybe with `_name`.",
    )
)
SYSTEM_PERIODIC_NAMES = words(
    "SYSTEM_PERIODIC_<action>_NAMES", "", "The action's named rules, tried in order before the unnamed one."
)
SYSTEM_PERIODIC_REASON = optional(
    expression("SYSTEM_PERIODIC_<rule>_REASON", "", "Gives the reason that the rule leaves in the job's ad.")
)
SYSTEM_PERIODIC_SUBCODE = optional(
    expression("SYSTEM_PERIODIC_<rule>_SUBCODE", "", "Gives the rule's `HoldReasonSubCode`.")
)
SYSTEM_ON_VACATE_COOL_DOWN = optional(
    expression(
        "SYSTEM_ON_VACATE_COOL_DOWN",
        "",
        "Gives the seconds that a job waits after a run that was interrupted.",
    )
)
SYSTEM_MAX_RELEASES = integer(
    "SYSTEM_MAX_RELEASES",
    -1,
    "How often a job may be released, other than by QUEUE_SUPER_USERS."
    " Policy stops one release sooner. -1: no limit.",
    minimum=-1,
)

SYSTEM_JOB_MACHINE_ATTRS = words(
    "SYSTEM_JOB_MACHINE_ATTRS",
    "Cpus, SlotWeight",
    "The slot's attributes that every job records when it starts, as `MachineAttr<name>0`.",
)
SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH = integer(
    "SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH", 1, "For how many runs those are kept.", minimum=0
)

JOB_TRANSFORM_NAMES = words("JOB_TRANSFORM_NAMES", "", "The transforms that edit each new job, in order.")
JOB_TRANSFORM = text("JOB_TRANSFORM_<name>", "", "A transform's statements, or an ad in square brackets.")
SUBMIT_REQUIREMENT_NAMES = words(
    "SUBMIT_REQUIREMENT_NAMES", "", "The requirements that each new job must meet after the transforms."
)
SUBMIT_REQUIREMENT = optional(expression("SUBMIT_REQUIREMENT_<name>", "", "What must be true of the job."))
SUBMIT_REQUIREMENT_REASON = optional(
    expression("SUBMIT_REQUIREMENT_<name>_REASON", "", "Gives what the submitter is told if it is false.")
)
SUBMIT_REQUIREMENT_IS_WARNING = boolean(
    "SUBMIT_REQUIREMENT_<name>_IS_WARNING", False, "Whether the job is then accepted with a warning."
)
