"""The attributes in which a pool records what became of a job, as opposed to what its user asked for."""

import re
from functools import lru_cache

_RECORDS = re.compile(
    r"""
    last(hold|job|match|public|rej|release|remote|suspension|vacate|checkpoint).*|(hold|release|remove)reason.*
    |(cumulative|committed|activation).*(time|cpu|duration)|exit(code|signal|bysignal|status|reason)
    |num(job|shadow|holds|ckpts|restarts|system|vacates|input|output).*|(match_|machineattr|assigned).*
    |remote(wallclocktime|usercpu|syscpu|slotid)|job(current|last|start|run|finished|cooldown).*
    |transfer(in|out).*(finished|started|queued|stats)|stage(in|out)(start|finish)|(recent)?block(read|write).*
    |.*(provisioned|_raw)|bytes(sent|recvd)|totalsuspensions|(vacate|requeue)reason.*
    |completiondate|terminationpending|enteredcurrentstatus|currenthosts|shadowbday|servertime|autocluster.*
    |transferinputfilecounts|jobdisconnecteddate|std(out|err)mtime|(pre|post)exit.*
    |failedmachines|toe|jobcoredumped|jobmaterializedate|initialwaitduration|checkpointnumber|expirynoticedate
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=1024)
def is_run_record(key: str) -> bool:
    """Whether a lower-case name is of that kind. A user's own attribute may have such a name too."""
    return _RECORDS.fullmatch(key) is not None
