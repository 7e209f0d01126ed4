"""How long to wait before restarting a daemon that died."""

import signal

STABLE_AFTER_S = 10
FIRST_DELAY_S = 0.1
MAX_DELAY_AFTER_KILL_S = 1

_KILLED = (None, 0, -signal.SIGKILL, -signal.SIGTERM)


def count_failure(failures: int, uptime_s: float) -> int:
    """The deaths in a row, this one included. The count restarts after a stable run."""
    return 1 if uptime_s >= STABLE_AFTER_S else failures + 1


def delay_s(failures: int, exit_code: int | None, ceiling_s: float) -> float:
    """The wait before a restart: none for the first, and never long for a daemon that someone ended.

    `exit_code` is minus the signal for a daemon that was killed, and None for one that was adopted.
    """
    if failures <= 1:
        return 0
    if exit_code in _KILLED:
        ceiling_s = min(ceiling_s, MAX_DELAY_AFTER_KILL_S)
    return min(FIRST_DELAY_S * 2.0 ** min(failures - 2, 32), ceiling_s)
