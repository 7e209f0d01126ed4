"""The signal with which a job has asked to be warned."""

import signal

from roost.classads import ClassAd


def kill_signal(job: ClassAd, now: float, attribute: str = "KillSig") -> int:
    """`attribute` may be HoldKillSig or RemoveKillSig, which fall back on KillSig, and that on SIGTERM."""
    for name in (attribute, "KillSig"):
        value = job.evaluate(name, now)
        if isinstance(value, str) and (named := signal.Signals.__members__.get(value.upper())):
            return int(named)
        if isinstance(value, int) and 0 < value < signal.NSIG:
            return int(value)
    return int(signal.SIGTERM)
