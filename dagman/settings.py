"""The settings that the core reads. A flag wins over the configuration."""

from typing import NamedTuple

from roost.config import Config
from roost.config.settings import dagman as settings
from roost.jobs.dag.options import DagOptions


class DagmanSettings(NamedTuple):
    """DAGMan's throttles and retry settings. A maximum of 0 means no limit.

    A field that a flag can override has the name of that flag's field in `DagOptions`.
    """

    max_idle: int
    max_jobs: int
    max_pre: int
    max_post: int
    max_hold: int
    always_run_post: bool
    max_job_holds: int
    max_submit_attempts: int
    tolerated_failures: int
    fail_fast: bool
    depth_first: bool
    retry_first: bool
    reset_retries: bool

    @classmethod
    def of(cls, config: Config, options: DagOptions) -> "DagmanSettings":
        configured = cls(
            max_idle=config[settings.DAGMAN_MAX_JOBS_IDLE],
            max_jobs=config[settings.DAGMAN_MAX_JOBS_SUBMITTED],
            max_pre=config[settings.DAGMAN_MAX_PRE_SCRIPTS],
            max_post=config[settings.DAGMAN_MAX_POST_SCRIPTS],
            max_hold=config[settings.DAGMAN_MAX_HOLD_SCRIPTS],
            always_run_post=config[settings.DAGMAN_ALWAYS_RUN_POST],
            max_job_holds=config[settings.DAGMAN_MAX_JOB_HOLDS],
            max_submit_attempts=config[settings.DAGMAN_MAX_SUBMIT_ATTEMPTS],
            tolerated_failures=config[settings.DAGMAN_NODE_JOB_FAILURE_TOLERANCE],
            fail_fast=config[settings.DAGMAN_REMOVE_JOB_LIST_ON_FAILURE],
            depth_first=config[settings.DAGMAN_SUBMIT_DEPTH_FIRST],
            retry_first=config[settings.DAGMAN_RETRY_NODE_FIRST],
            reset_retries=config[settings.DAGMAN_RESET_RETRIES_UPON_RESCUE],
        )
        flags = options._asdict()
        return configured._replace(
            **{name: flags[name] for name in cls._fields if flags.get(name) is not None}
        )


def is_under_limit(used: int, maximum: int) -> bool:
    return not maximum or used < maximum
