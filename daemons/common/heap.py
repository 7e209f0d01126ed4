"""Giving back the memory that a burst of work used. glibc would keep its buffers for good."""

import ctypes

from roost.protocol.transport.bus import Alarm, steady_time

MIN_BURST_S = 0.001
QUIET_S = 0.05

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it, or needs it.


class HeapTrimmer:
    """Calls malloc_trim once the daemon has been quiet for a moment after a burst of work."""

    def __init__(self) -> None:
        self._alarm = Alarm(self._trim_if_quiet)
        self._quiet_at = 0.0

    def note_work(self, began_at: float) -> None:
        if _trim and (now := steady_time()) >= began_at + MIN_BURST_S:
            self._quiet_at = now + QUIET_S
            self._alarm.ring_by(self._quiet_at)

    def _trim_if_quiet(self) -> None:
        if steady_time() < self._quiet_at:
            self._alarm.ring_by(self._quiet_at)
        elif _trim:
            _trim(0)
