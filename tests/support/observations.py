"""What users can see of finished work, as one flat table, without what must differ between two runs."""

import re
from collections import Counter

_CLOCK_READINGS = re.compile(
    r"\w*(Date|Mtime)|EnteredCurrentStatus|Last\w+Time|ShadowBday|JobFinishedHookDone"
    r"|Transfer(In|Out)(Started|Finished)"
)
_DURATIONS = re.compile(
    r"\w*(WallClock|Slot|Committed|Suspension|Transfer)Time|(Activation\w*|InitialWait)Duration"
)
_ONLY_IF_IT_WAITED = ("LastRejMatchReason", "LastRejMatchTime")
"""A job has these if a cycle ran while every slot was busy, which is a matter of timing."""
_MASKS = {
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\dZ?": "TIME",
    r"(Time(Execute|SlotBusy) \(s\) *:) *\d+ *": r"\1 SECONDS",
    r"(#\d+\.\d+#)\d+": r"\1TIME",  # In GlobalJobId.
    r"\b(slot\d+)_\d+@": r"\1_N@",  # Dynamic slots are numbered as claims come.
}


def masked(text):
    for pattern, replacement in _MASKS.items():
        text = re.sub(pattern, replacement, text)
    return text


def attributes(label, job, ad):
    """`ad` has each value as text. A masked attribute must still be there in both runs."""
    return {
        f"{job} {label} {name}": "MASKED" if _varies(name) else masked(text)
        for name, text in ad.items()
        if name not in _ONLY_IF_IT_WAITED
    }


def events(label, log):
    """Each job's events in their order. How the events of different jobs interleave is left out."""
    seen, counts = {}, Counter()
    for text in log.split("\n...\n")[:-1]:
        job = "{}.{}".format(*map(int, re.match(r"\d{3} \((\d+)\.(-?\d+)\.", text).groups()))
        counts[job] += 1
        seen[f"{job} {label} event {counts[job]}"] = masked(text)
    return seen


def differences(one, other):
    keys = sorted(one.keys() | other.keys())
    return {key: (one.get(key), other.get(key)) for key in keys if one.get(key) != other.get(key)}


def _varies(name):
    return name.endswith("ClaimId") or _CLOCK_READINGS.fullmatch(name) or _DURATIONS.fullmatch(name)
