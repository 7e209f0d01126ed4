"""The negotiator's settings, read once."""

import math
from dataclasses import dataclass

from roost.base.errors import UserError
from roost.classads import Expr, is_true
from roost.config import Config
from roost.config.literals import to_number
from roost.config.settings import negotiator as settings


@dataclass(frozen=True)
class GroupRule:
    """An accounting group's GROUP_* settings. A dynamic quota is a fraction of the parent's."""

    name: str
    quota: float
    dynamic: bool = False
    accepts_surplus: bool = False
    autoregroup: bool = False
    factor: float | None = None


class NegotiatorSettings:
    """The parsed settings. Building them raises UserError for any that cannot work."""

    def __init__(self, config: Config) -> None:
        self.pre_job_rank = config[settings.NEGOTIATOR_PRE_JOB_RANK]
        self.post_job_rank = config[settings.NEGOTIATOR_POST_JOB_RANK]
        self.slot_constraint = config[settings.NEGOTIATOR_SLOT_CONSTRAINT]
        self.depth_first = config[settings.NEGOTIATOR_DEPTH_FIRST]
        self.reservation_s = config[settings.NEGOTIATOR_RESERVATION_TIME]
        self.match_timeout_s = config[settings.MATCH_TIMEOUT]
        self.preempts = config[settings.NEGOTIATOR_CONSIDER_PREEMPTION]
        self.preemption_requirements = _unless_never(config[settings.PREEMPTION_REQUIREMENTS])
        self.preemption_rank = config[settings.PREEMPTION_RANK]
        self.halflife_s = config[settings.PRIORITY_HALFLIFE]
        self.default_factor = config[settings.DEFAULT_PRIO_FACTOR]
        self.nice_factor = config[settings.NICE_USER_PRIO_FACTOR]
        self.nice_group = config[settings.NICE_USER_ACCOUNTING_GROUP_NAME]
        self.uses_slot_weights = config[settings.NEGOTIATOR_USE_SLOT_WEIGHTS]
        self.oversubscribes = config[settings.NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION]
        self.group_order = config[settings.GROUP_SORT_EXPR]
        self.groups = _group_rules(config)
        self._limits = {
            name.lower(): to_number(text) or 0.0
            for name in config.members(settings.CONCURRENCY_LIMIT)
            if (text := config[settings.CONCURRENCY_LIMIT.named(name)])
        }
        self._set_limits = {
            name.lower(): config[settings.CONCURRENCY_LIMIT_DEFAULT_OF.named(name)]
            for name in config.members(settings.CONCURRENCY_LIMIT_DEFAULT_OF)
        }
        self._default_limit = config[settings.CONCURRENCY_LIMIT_DEFAULT]

    def limit(self, name: str) -> float:
        """How many units there are of the concurrency limit with this lower-case name."""
        for units in (
            self._limits.get(name),
            self._set_limits.get(name.rpartition(".")[0]),
            self._default_limit,
        ):
            if units is not None:
                return units
        return math.inf


def _unless_never(condition: Expr | None) -> Expr | None:
    """The condition, or None if it is a constant that is never true."""
    if condition is None or condition.references or condition.volatile or condition.opaque:
        return condition
    return condition if is_true(condition.evaluate(None, None, 0)) else None


def _group_rules(config: Config) -> list[GroupRule]:
    """The groups of GROUP_NAMES, each after its parent."""
    names = {name.lower(): name for name in config[settings.GROUP_NAMES]}
    for key, name in names.items():
        if "." in key and key.rpartition(".")[0] not in names:
            raise UserError(
                f"{config.where('GROUP_NAMES')}: GROUP_NAMES has the subgroup {name}, but not its parent.",
                hint=f"Add {name.rpartition('.')[0]} to GROUP_NAMES, and give it a quota.",
            )
    return [_group_rule(config, names[key]) for key in sorted(names)]


def _group_rule(config: Config, name: str) -> GroupRule:
    fixed = config[settings.GROUP_QUOTA.named(name)]
    fraction = config[settings.GROUP_QUOTA_DYNAMIC.named(name)]
    return GroupRule(
        name,
        quota=(fraction or 0.0) if fixed is None else fixed,
        dynamic=fixed is None,
        accepts_surplus=config[settings.GROUP_ACCEPT_SURPLUS_OF.named(name)],
        autoregroup=config[settings.GROUP_AUTOREGROUP_OF.named(name)],
        factor=config[settings.GROUP_PRIO_FACTOR.named(name)],
    )
