"""`log`, for a program's own messages. The bindings write none: they raise every error."""

import logging

from .session import HTCondorException, param

_logger = logging.Logger("htcondor2")
_logger.addHandler(logging.NullHandler())


def log(level: int, message: str) -> None:
    """Write a line to where `enable_debug` or `enable_log` has sent the log, whatever its level."""
    if not isinstance(level, int):
        raise TypeError("level must be a LogLevel, or several joined by |")
    _logger.info(message)


def enable_debug(flags: str | None = None) -> None:
    _send_to(logging.StreamHandler())


def enable_log() -> None:
    """Append to the file that TOOL_LOG names, if it names one."""
    if path := param.get("TOOL_LOG"):
        try:
            _send_to(logging.FileHandler(path))
        except OSError as error:
            raise HTCondorException(f"TOOL_LOG cannot be opened: {error}") from None


def disable_debug() -> None:
    _send_to(logging.NullHandler())


def set_subsystem(subsystem: str, daemon_type: int | None = None) -> None:
    """Does nothing: the bindings always read the configuration as condor_submit does."""


def _send_to(handler: logging.Handler) -> None:
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%m/%d/%y %H:%M:%S"))
    _logger.handlers.pop().close()
    _logger.addHandler(handler)
