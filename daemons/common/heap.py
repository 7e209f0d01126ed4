"""Giving back the memory that a burst of work used. glibc would keep its buffers for good."""

import ctypes

from roost.protocol.transport.bus import Alarm, steady_time

BURST_S = 0.001
QUIET_S = 0.05

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Other C libraries need no telling.


class HeapTrimmer:
    def __init__(self) -> None:
        self._alarm = Alarm(self._trim_if_quiet)
        self._quiet_at = 0.0

    def note_work(self, began_at: float) -> None:
        if _trim and (now := steady_time()) >= began_at + BURST_S:
            self._quiet_at = now + QUIET_S
            self._alarm.ring_by(self._quiet_at)

    def _trim_if_quiet(self) -> None:
        if steady_time() < self._quiet_at:
            self._alarm.ring_by(self._quiet_at)
        elif _trim:
            _trim(0)
