"""The changes to a restored queue, made before any schedd opens it.

The pool went on after its backup, so any unfinished job may have been started since, and may still run.
"""

import math
import os
from contextlib import closing
from typing import NamedTuple

from roost.classads import ClassAd
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.daemons.common.pool_clock import PoolClock
from roost.daemons.schedd.claims.leases import KILL_MARGIN_S
from roost.daemons.schedd.main import NAME, STORE_FILE
from roost.daemons.schedd.queue.lifecycle import HOLD_ATTRIBUTES
from roost.daemons.schedd.requests.selector import MAX_ID
from roost.daemons.schedd.runs.dispatch import lease_of
from roost.daemons.schedd.storage.records import Commit, JobRecord
from roost.daemons.schedd.storage.store import QueueStore
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import RESTORED_COPY_MARK, RESTORED_COPY_REASON, HoldCode
from roost.jobs.status import ENDED_MARK, FINAL, Status
from roost.matching.feasibility import needs_machine
from roost.protocol.messages.common import WireAd

MIN_SKIPPED_CLUSTERS = 100_000
SKIPPED_CLUSTERS_PER_S = 10


class QueueChanges(NamedTuple):
    taken_at: float
    old_spool: str
    hold: bool
    wait_for_leases: bool


def prepare_queue(config: Config, changes: QueueChanges, real_time: float) -> tuple[int, float]:
    """Apply the changes. Returns the number of queued jobs, and the longest that one must wait."""
    folder = pool_paths.state_dir(config, NAME)
    if not os.path.exists(path := os.path.join(folder, STORE_FILE)):
        return 0, 0.0
    now, waits_s = real_time + PoolClock(folder).offset_s, list[float]()
    old, new = f"{changes.old_spool}/", f"{config[pool.SPOOL]}/"

    def moved(value: str) -> str:
        return new + value.removeprefix(old) if value.startswith(old) else value

    def delay(ad: ClassAd, own: WireAd) -> None:
        if changes.wait_for_leases and needs_machine(ad):
            waits_s.append(lease_of(ad, now, config[pool.HEARTBEAT_INTERVAL]) + KILL_MARGIN_S)
            own[attr.OLD_RUNS_END] = math.ceil(now + waits_s[-1])

    with closing(QueueStore(path, max_history=1)) as store:  # Nothing is added, so nothing is trimmed.
        snapshot = store.load()
        shared = {number: ClassAd.from_wire(cluster.ad) for number, cluster in snapshot.clusters.items()}
        factories, jobs = snapshot.factories, list(snapshot.jobs)
        for job, record in jobs:
            record.ad |= {name: moved(value) for name, value in record.ad.items() if isinstance(value, str)}
            ad = ClassAd.from_wire(record.ad, shared[job.cluster])
            is_dormant = job.cluster in factories and job.proc >= factories[job.cluster].next_proc
            if ad[attr.JOB_STATUS] not in FINAL:
                delay(ad, record.ad)
            if changes.hold and not is_dormant:
                _leave_to_old_pool(record, ad, now)
        for cluster, factory in factories.items():  # For the jobs that have yet to enter the queue.
            delay(shared[cluster], factory.edits)
            if changes.hold:
                factory.pause_reason, factory.hold_code = RESTORED_COPY_REASON, int(HoldCode.USER_REQUEST)
        for batch in snapshot.batches:
            batch.events = {moved(log): events for log, events in batch.events.items()}
            batch.positions = {moved(log): position for log, position in batch.positions.items()}
        counters = snapshot.counters
        counters.next_cluster = _unused_cluster(counters.next_cluster, real_time - changes.taken_at)
        commit = Commit(counters, jobs=jobs, factories=list(factories.items()))
        if changes.hold:  # The old pool writes these events, sends this mail and finishes these requests.
            commit.written_batches = [batch.number for batch in snapshot.batches]
            commit.sent_notices = [notice.number for notice in snapshot.notices]
            commit.finished_changes = [number for number, _ in snapshot.changes]
        else:
            commit.batches = snapshot.batches
        store.commit(commit)
    return len(jobs), max(waits_s, default=0.0)


def _unused_cluster(next_cluster: int, age_s: float) -> int:
    """An id beyond those given out since the backup, which users' logs and dependencies may still name."""
    skipped = MIN_SKIPPED_CLUSTERS + SKIPPED_CLUSTERS_PER_S * max(int(age_s), 0)
    return next_cluster + min(skipped, (MAX_ID - next_cluster) // 2)


def _leave_to_old_pool(record: JobRecord, ad: ClassAd, now: float) -> None:
    """Keep a job from running or writing to its log. `ad` is the record's, with its cluster's attributes."""
    record.run = None
    record.ad.pop(attr.REMOTE_HOST, None)
    if ad[attr.JOB_STATUS] in FINAL:
        record.ad.setdefault(ENDED_MARK, int(now))  # Or its last event, or a DAG's FINAL node, is repeated.
        return
    if ad[attr.JOB_STATUS] == Status.HELD:
        if ad.get(attr.HOLD_REASON_CODE) == HoldCode.SPOOLING_INPUT:  # No policy acts on it as it is.
            return
        record.ad |= {f"Last{name}": value for name, value in ad.project(HOLD_ATTRIBUTES).to_wire().items()}
    record.ad |= {
        attr.JOB_STATUS: int(Status.HELD),
        attr.ENTERED_CURRENT_STATUS: int(now),
        RESTORED_COPY_MARK: True,
        attr.HOLD_REASON: RESTORED_COPY_REASON,
        attr.HOLD_REASON_CODE: int(HoldCode.USER_REQUEST),
        attr.HOLD_REASON_SUBCODE: 0,
    }
