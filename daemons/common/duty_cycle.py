"""How busy a daemon has been of late, which its ad gives as RecentDaemonCoreDutyCycle."""

import math
from collections.abc import Callable

AVERAGING_S = 60.0
SAMPLE_INTERVAL_S = 1.0


class DutyCycle:
    """CPU time for each second that passes, as an exponential moving average, and at most 1."""

    def __init__(self, steady: float, cpu_time: Callable[[], float]) -> None:
        self._cpu_time = cpu_time
        self._sampled_at, self._cpu_s = steady, cpu_time()
        self._average = 0.0

    def at(self, steady: float) -> float:
        if (elapsed_s := steady - self._sampled_at) >= SAMPLE_INTERVAL_S:
            cpu_s = self._cpu_time()
            busy = min((cpu_s - self._cpu_s) / elapsed_s, 1.0)
            self._average = busy + (self._average - busy) * math.exp(-elapsed_s / AVERAGING_S)
            self._sampled_at, self._cpu_s = steady, cpu_s
        return self._average
