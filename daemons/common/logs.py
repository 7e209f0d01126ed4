"""A daemon's log: one logfmt line for each event, in a file of bounded size."""

import logging
import os
import shutil
from contextlib import suppress
from logging.handlers import RotatingFileHandler

import structlog

from roost.config import Config, pool_paths
from roost.config.settings import pool


def start_logging(config: Config, name: str) -> None:
    path = pool_paths.log_path(config, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    handler = RotatingFileHandler(
        path, maxBytes=config[pool.MAX_DEFAULT_LOG], backupCount=1, encoding="utf-8"
    )
    handler.namer = lambda _: f"{path}.old"
    handlers: list[logging.Handler] = [handler]
    if config[pool.LOG_TO_STDERR]:
        handlers.append(logging.StreamHandler())
    # Libraries log through the same file, but only warnings and errors.
    logging.basicConfig(handlers=handlers, level=logging.WARNING, format="%(message)s", force=True)
    own = logging.getLogger("roost")
    own.setLevel(logging.DEBUG)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=False),
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(config[pool.LOG_LEVEL]),
        logger_factory=lambda: own,
    )


def trim_output(config: Config, name: str) -> None:
    """Bound a log that other programs hold open for appending, and that therefore cannot be renamed."""
    path, limit = pool_paths.log_path(config, name), config[pool.MAX_DEFAULT_LOG]
    with suppress(OSError):
        if 0 < limit < os.path.getsize(path):
            shutil.copyfile(path, f"{path}.old")
            os.truncate(path, 0)
