"""The negotiator: matching, fair share, groups and limits."""

from .kinds import boolean, expression, optional, real, text, words

NEGOTIATOR_PRE_JOB_RANK = optional(
    expression(
        "NEGOTIATOR_PRE_JOB_RANK",
        "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory",
        "Orders the slots that fit a job, before the job's own `Rank`. The default prefers the smallest.",
    )
)
NEGOTIATOR_POST_JOB_RANK = optional(
    expression(
        "NEGOTIATOR_POST_JOB_RANK",
        "(RemoteOwner =?= UNDEFINED) * (ifThenElse(isUndefined(KFlops), 1000, KFlops) - SlotID)",
        "Orders the slots that a job's `Rank` leaves tied.",
    )
)
NEGOTIATOR_SLOT_CONSTRAINT = optional(
    expression(
        "NEGOTIATOR_SLOT_CONSTRAINT", "", "Only slots of which this is true are matched, or count for quotas."
    )
)
NEGOTIATOR_DEPTH_FIRST = boolean(
    "NEGOTIATOR_DEPTH_FIRST",
    False,
    "Whether alike jobs that wait together fill one partitionable slot first, or spread over equal ones.",
)
NEGOTIATOR_RESERVATION_TIME = real(
    "NEGOTIATOR_RESERVATION_TIME",
    5,
    "The least seconds for which a partitionable slot is kept for a large job whose turn it is. 0: never.",
    minimum=0,
)
MATCH_TIMEOUT = real(
    "MATCH_TIMEOUT",
    120,
    "Seconds after which a match that its node has neither granted nor refused no longer holds the slot.",
    minimum=1,
)

NEGOTIATOR_CONSIDER_PREEMPTION = boolean(
    "NEGOTIATOR_CONSIDER_PREEMPTION", True, "Whether a running job may ever be preempted for another's sake."
)
PREEMPTION_REQUIREMENTS = optional(
    expression(
        "PREEMPTION_REQUIREMENTS",
        "",
        "When a submitter below its fair share may preempt one above it. Empty: never.",
    )
)
PREEMPTION_RANK = optional(
    expression(
        "PREEMPTION_RANK",
        "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRunTime), 0, TotalJobRunTime)",
        "Orders equally ranked slots that `PREEMPTION_REQUIREMENTS` allows to be preempted.",
    )
)

PRIORITY_HALFLIFE = real(
    "PRIORITY_HALFLIFE", 86400, "Seconds in which a submitter's past usage loses half its weight.", minimum=1
)
DEFAULT_PRIO_FACTOR = real(
    "DEFAULT_PRIO_FACTOR", 1000, "The priority factor of a submitter that has no other.", minimum=1
)
NICE_USER_PRIO_FACTOR = real(
    "NICE_USER_PRIO_FACTOR", "1e10", "The priority factor of jobs submitted with `nice_user`.", minimum=1
)
NICE_USER_ACCOUNTING_GROUP_NAME = text(
    "NICE_USER_ACCOUNTING_GROUP_NAME", "nice-user", "The accounting group of those jobs."
)
NEGOTIATOR_USE_SLOT_WEIGHTS = boolean(
    "NEGOTIATOR_USE_SLOT_WEIGHTS", True, "Whether usage counts each slot's `SlotWeight`, or 1 for any slot."
)

GROUP_NAMES = words("GROUP_NAMES", "", "The accounting groups that have quotas. A dot makes a subgroup.")
GROUP_QUOTA = optional(real("GROUP_QUOTA_<group>", "", "A group's quota, in slot weight.", minimum=0))
GROUP_QUOTA_DYNAMIC = optional(
    real(
        "GROUP_QUOTA_DYNAMIC_<group>",
        "",
        "A group's quota as a fraction of its parent's, if it has no fixed one.",
        minimum=0,
        maximum=1,
    )
)
GROUP_ACCEPT_SURPLUS = boolean(
    "GROUP_ACCEPT_SURPLUS", False, "Whether groups may go past their quotas with what others leave unused."
)
GROUP_ACCEPT_SURPLUS_OF = boolean(
    "GROUP_ACCEPT_SURPLUS_<group>", "$(GROUP_ACCEPT_SURPLUS)", "The same, for one group."
)
GROUP_AUTOREGROUP = boolean(
    "GROUP_AUTOREGROUP", False, "Whether a group at its quota competes for more as if it were in no group."
)
GROUP_AUTOREGROUP_OF = boolean(
    "GROUP_AUTOREGROUP_<group>", "$(GROUP_AUTOREGROUP)", "The same, for one group."
)
GROUP_PRIO_FACTOR = optional(
    real("GROUP_PRIO_FACTOR_<group>", "", "The default priority factor of a group's submitters.", minimum=1)
)
GROUP_SORT_EXPR = optional(
    expression(
        "GROUP_SORT_EXPR",
        "",
        "Orders the groups that are within their quotas, lowest first. Empty: the emptiest.",
    )
)
NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = boolean(
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION",
    True,
    "Whether fixed quotas may add up to more than their parent's. If not, they are scaled down.",
)

# Text, because policies define macros such as MEMORY_LIMIT that are no concurrency limits.
CONCURRENCY_LIMIT = text("<name>_LIMIT", "", "How many units of the concurrency limit `<name>` there are.")
CONCURRENCY_LIMIT_DEFAULT = optional(
    real("CONCURRENCY_LIMIT_DEFAULT", "", "The units of any other limit. Empty: no end of them.", minimum=0)
)
CONCURRENCY_LIMIT_DEFAULT_OF = optional(
    real("CONCURRENCY_LIMIT_DEFAULT_<set>", "", "The same, for limits named `<set>.<name>`.", minimum=0)
)
