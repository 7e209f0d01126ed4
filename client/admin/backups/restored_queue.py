"""The changes to a restored queue, made before any schedd opens it.

The pool went on after its backup, so any unfinished job may have been started since, and may still run.
"""

import os
from contextlib import closing
from typing import NamedTuple

from roost.classads import ClassAd
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.daemons.common.pool_clock import PoolClock
from roost.daemons.schedd.claims.leases import KILL_MARGIN_S
from roost.daemons.schedd.main import NAME, STORE_FILE
from roost.daemons.schedd.runs.dispatch import lease_of
from roost.daemons.schedd.storage.records import Commit, JobRecord
from roost.daemons.schedd.storage.store import QueueStore
from roost.jobs import attributes as attr
from roost.jobs.status import HoldCode, Status
from roost.matching.feasibility import needs_machine

HOLD_REASON = "Restored from a backup while the old pool was running, and may be running there"


class QueueChanges(NamedTuple):
    old_spool: str
    hold: bool
    wait_for_leases: bool


def prepare_queue(config: Config, changes: QueueChanges, real_time: float) -> tuple[int, float]:
    """Apply the changes. Returns the number of queued jobs, and the longest that one must wait."""
    folder = pool_paths.state_dir(config, NAME)
    if not os.path.exists(path := os.path.join(folder, STORE_FILE)):
        return 0, 0.0
    now, longest_s = real_time + PoolClock(folder).offset_s, 0.0
    old, new = f"{changes.old_spool}/", f"{config[pool.SPOOL]}/"

    def moved(value: str) -> str:
        return new + value.removeprefix(old) if value.startswith(old) else value

    with closing(QueueStore(path, max_history=1)) as store:  # Nothing is added, so nothing is trimmed.
        snapshot = store.load()
        shared = {number: ClassAd.from_wire(cluster.ad) for number, cluster in snapshot.clusters.items()}
        commit = Commit(jobs=list(snapshot.jobs), batches=snapshot.batches)
        for job, record in commit.jobs:
            record.ad |= {name: moved(value) for name, value in record.ad.items() if isinstance(value, str)}
            ad = ClassAd.from_wire(record.ad, shared[job.cluster])
            if ad[attr.JOB_STATUS] in (Status.COMPLETED, Status.REMOVED):
                continue
            if changes.wait_for_leases and needs_machine(ad):
                wait_s = lease_of(ad, now, config[pool.HEARTBEAT_INTERVAL]) + KILL_MARGIN_S
                record.ad["StartAfter"] = max(ad.integer("StartAfter", now, 0), int(now + wait_s) + 1)
                longest_s = max(longest_s, wait_s)
            if changes.hold and ad[attr.JOB_STATUS] != Status.HELD:
                _hold(record, now)
        for batch in commit.batches:
            batch.events = {moved(log): events for log, events in batch.events.items()}
            batch.positions = {moved(log): position for log, position in batch.positions.items()}
        store.commit(commit)
    return len(commit.jobs), longest_s


def _hold(record: JobRecord, now: float) -> None:
    """Hold a job as a user would, so that no policy releases it. Its log is left to the old pool."""
    record.run = None
    record.ad.pop(attr.REMOTE_HOST, None)
    record.ad |= {
        attr.JOB_STATUS: int(Status.HELD),
        "EnteredCurrentStatus": int(now),
        "HoldReason": HOLD_REASON,
        attr.HOLD_REASON_CODE: int(HoldCode.USER_REQUEST),
        "HoldReasonSubCode": 0,
    }
