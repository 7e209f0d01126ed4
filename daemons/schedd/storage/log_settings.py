"""The settings of the pool's event log, and the formats of users' logs."""

import os
from typing import NamedTuple

from roost.classads import ClassAd
from roost.config import Config
from roost.config.log_format import LogFormat
from roost.config.settings import pool, records
from roost.jobs.privacy import public_ad

from ..effects import LogRotation
from .text_copy import numbered_suffixes

POOL_LOG_OWNER = ""
"""In the place of a user's name, for the one log that the schedd writes with its own rights."""


class LogSettings(NamedTuple):
    user_format: LogFormat
    pool_path: str
    pool_format: LogFormat
    pool_attributes: tuple[str, ...]
    is_shared: bool

    @classmethod
    def from_config(cls, config: Config) -> "LogSettings":
        pool_format = config[records.EVENT_LOG_FORMAT_OPTIONS]
        return cls(
            config[records.DEFAULT_USERLOG_FORMAT_OPTIONS],
            "" if (path := config[records.EVENT_LOG]) == os.devnull else path,
            pool_format._replace(syntax="xml") if config[records.EVENT_LOG_USE_XML] else pool_format,
            config[records.EVENT_LOG_JOB_AD_INFORMATION_ATTRS],
            config[pool.SHARED_POOL],
        )

    def format_for(self, job: ClassAd) -> LogFormat:
        """The format of the job's own log. As in HTCondor, UserLogUseXML = 2 asks for JSON."""
        if (choice := job.lookup("userlogusexml")) in (True, 2):
            return self.user_format._replace(syntax="json" if choice == 2 else "xml")
        return self.user_format

    def for_pool_log(self, job: ClassAd) -> ClassAd:
        """In a shared pool, every user may be able to read the pool's log."""
        return public_ad(job) if self.is_shared else job


def pool_log_rotation(config: Config) -> LogRotation | None:
    max_bytes, count = config[records.EVENT_LOG_MAX_SIZE], config[records.EVENT_LOG_MAX_ROTATIONS]
    if max_bytes < 0:
        max_bytes = config[records.MAX_EVENT_LOG]
    suffixes = [".old"] if count == 1 else numbered_suffixes(count)
    return LogRotation(max_bytes, suffixes) if max_bytes and count else None
