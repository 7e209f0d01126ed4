"""A job's soft kill signal: kill_sig, hold_kill_sig or remove_kill_sig."""

import signal

from roost.classads import ClassAd


def kill_signal(job: ClassAd, now: float, attribute: str = "KillSig") -> int:
    """The signal's number. HoldKillSig and RemoveKillSig default to KillSig, and KillSig to SIGTERM."""
    for name in (attribute, "KillSig"):
        value = job.evaluate(name, now)
        if isinstance(value, str) and (named := signal.Signals.__members__.get(value.upper())):
            return int(named)
        if isinstance(value, int) and 0 < value < signal.NSIG:
            return int(value)
    return int(signal.SIGTERM)
