"""The settings that the core reads. A flag wins over the configuration."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from roost.config import Config
from roost.config.settings import dagman as settings
from roost.jobs.dag.options import DagOptions

UNPACED_SUBMITS = 100
"""HTCondor's default for `max_submits`. It protects that schedd, so here only a lower value slows a DAG."""

_THROTTLES = {
    "max_idle": settings.DAGMAN_MAX_JOBS_IDLE,
    "max_jobs": settings.DAGMAN_MAX_JOBS_SUBMITTED,
    "max_pre": settings.DAGMAN_MAX_PRE_SCRIPTS,
    "max_post": settings.DAGMAN_MAX_POST_SCRIPTS,
    "max_hold": settings.DAGMAN_MAX_HOLD_SCRIPTS,
    "max_submits": settings.DAGMAN_MAX_SUBMITS_PER_INTERVAL,
}


class DagmanSettings(NamedTuple):
    """DAGMan's throttles and retry settings. A maximum of 0 means no limit.

    A field that a flag can override has the name of that flag's field in `DagOptions`.
    """

    max_idle: int
    max_jobs: int
    max_pre: int
    max_post: int
    max_hold: int
    max_submits: int
    submit_interval_s: int
    submit_delay_s: int
    always_run_post: bool
    max_job_holds: int
    max_submit_attempts: int
    tolerated_failures: int
    fail_fast: bool
    hold_failed: bool
    depth_first: bool
    retry_first: bool
    reset_retries: bool

    @classmethod
    def of(cls, config: Config, options: DagOptions) -> "DagmanSettings":
        configured = cls(
            **{name: config[setting] for name, setting in _THROTTLES.items()},
            submit_interval_s=config[settings.DAGMAN_USER_LOG_SCAN_INTERVAL],
            submit_delay_s=config[settings.DAGMAN_SUBMIT_DELAY],
            always_run_post=config[settings.DAGMAN_ALWAYS_RUN_POST],
            max_job_holds=config[settings.DAGMAN_MAX_JOB_HOLDS],
            max_submit_attempts=config[settings.DAGMAN_MAX_SUBMIT_ATTEMPTS],
            tolerated_failures=config[settings.DAGMAN_NODE_JOB_FAILURE_TOLERANCE],
            fail_fast=config[settings.DAGMAN_REMOVE_JOB_LIST_ON_FAILURE],
            hold_failed=config[settings.DAGMAN_PUT_FAILED_JOBS_ON_HOLD],
            depth_first=config[settings.DAGMAN_SUBMIT_DEPTH_FIRST],
            retry_first=config[settings.DAGMAN_RETRY_NODE_FIRST],
            reset_retries=config[settings.DAGMAN_RESET_RETRIES_UPON_RESCUE],
        )
        flags = options._asdict()
        return configured._replace(
            **{name: flags[name] for name in cls._fields if flags.get(name) is not None}
        )

    @property
    def pace(self) -> tuple[int, int]:
        """How many nodes may be submitted in how many seconds. No limit is 0 and 0."""
        if self.submit_delay_s:
            return 1, self.submit_delay_s
        return (
            (self.max_submits, self.submit_interval_s) if 0 < self.max_submits < UNPACED_SUBMITS else (0, 0)
        )


def within_pool_limits(asked: Mapping[str, int], pool_config: Config) -> dict[str, Any]:
    """The throttles that a DAG gets for those it asks for. The pool's own values are the most it can have."""
    is_free = pool_config[settings.DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING]
    return {
        name: min(
            (each for each in (value, 0 if is_free else pool_config[_THROTTLES[name]]) if each > 0), default=0
        )
        for name, value in asked.items()
    }


def is_under_limit(used: int, maximum: int) -> bool:
    return not maximum or used < maximum
