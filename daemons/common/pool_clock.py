"""The pool's clock as one daemon reads it: the real time plus an offset that the collector hands out."""

import time
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.protocol.core import Now
from roost.protocol.transport.bus import steady_time

from .duty_cycle import DutyCycle


class PoolClock:
    """The real time plus the pool's offset.

    The offset is kept on disk, so that a restarted daemon is right before it reaches the collector.
    """

    def __init__(self, folder: str) -> None:
        self._file = Path(folder, "clock")
        self.offset_s = float(self._file.read_text()) if self._file.exists() else 0.0
        self._duty_cycle = DutyCycle(steady_time(), time.process_time)

    def now(self) -> Now:
        steady = steady_time()
        return Now(time.time() + self.offset_s, steady, self.offset_s, self._duty_cycle.at(steady))

    def set(self, offset_s: float) -> None:
        self.offset_s = offset_s
        replace_file(self._file, repr(offset_s).encode())
