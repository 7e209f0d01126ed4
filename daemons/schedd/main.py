"""The schedd's process: its core, with the store, users' files and local jobs."""

import asyncio
import gc
import os
import sqlite3
import time
from collections.abc import Callable

import structlog

from roost.classads import ClassAd
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.jobs import attributes as attr
from roost.jobs.epochs import EPOCH
from roost.protocol.addresses import Role, address
from roost.protocol.core import Action, Core, Event, Lost, Received, Send
from roost.protocol.messages.administration import BackupRequest
from roost.protocol.messages.common import JobId, WireAd
from roost.protocol.messages.requests import ClusterAds, Edit, NewClusters, Submit

from ..common.shell import Shell
from ..execution.local_universe import LocalRuns
from .core import Schedd
from .effects import LocalReport, MailSent, MakeJobs, SendMail, SignalLocal, SpawnLocal
from .files.service import FileAction, JobFiles
from .settings import ScheddSettings
from .storage.backup_view import BackupView
from .storage.disk_reserve import check_disk_reserve
from .storage.epoch_files import EpochFiles
from .storage.history_files import write_history_files
from .storage.records import Commit, Epoch
from .storage.store import QueueStore, check_format

NAME = "schedd"
STORE_FILE = "queue.sqlite"
FULL_DISK_RETRY_S = 1.0
BYTES_PER_QUEUED_JOB = 400

log = structlog.get_logger()


class ScheddShell(Shell):
    """Runs the core in a process, and carries out its commits, file work and local jobs."""

    def start(self) -> Core:
        self._settings = ScheddSettings(self.config)
        self._local = LocalRuns(self, lambda report: self.post(LocalReport(report)))
        self._store = QueueStore(os.path.join(self.state_dir, STORE_FILE), self._settings.max_history)
        self._backup_view = BackupView(self._store)
        self._epoch_files = EpochFiles(self.config)
        core = Schedd(self._settings, self._store.load(), self._store, self.clock.now())
        self._files = JobFiles(self, core)
        self._files.keep_only(job.id for job in core.components.queue.members())
        # Jobs are many and long-lived: by default, garbage collection would walk them again and again.
        # The young generations stay small, since nobody is answered while they are collected.
        gc.set_threshold(10_000, 5, 2000)
        return core

    def check(self, config: Config) -> None:
        ScheddSettings(config)

    def perform(self, action: Action) -> None:
        if isinstance(action, Commit):
            if action.departures:
                write_history_files(self.config, action, self._store.cluster)
            copies = self._epoch_copies(action)
            self._commit(action)
            self._epoch_files.append(copies)
        elif isinstance(action, FileAction):
            self._files.perform(action)
        elif isinstance(action, MakeJobs):
            self._files.make_jobs(action, *self._store.recipe(JobId(action.cluster, action.first_proc)))
        elif isinstance(action, SendMail):
            self.spawn(self._send_mail(action))
        elif isinstance(action, SpawnLocal):
            self._local.start(action.run, action.job, action.host)
        elif isinstance(action, SignalLocal):
            self._local.signal(action.run, action.signal)
        else:
            super().perform(action)

    def post(self, event: Event) -> None:
        super().post(event)
        if isinstance(event, Lost):
            self._backup_view.close(self.config, event.peer)

    def intercept(self, event: Received) -> bool:
        if isinstance(event.message, BackupRequest):
            self.send(Send(event.peer, self._backup_view.answer(self.config, event.peer, event.message)))
            return True
        if isinstance(request := event.message, (NewClusters, Submit, Edit)):
            needed = sum(map(_stored_bytes, request.clusters)) if isinstance(request, Submit) else 0
            if refusal := check_disk_reserve(self.config, self.state_dir, needed):
                self.send(Send(event.peer, refusal))
                return True
        return self._files.intercept(event)

    async def finish(self) -> None:
        await self._local.close()
        await self._files.finish()
        self._store.close()

    def _epoch_copies(self, commit: Commit) -> list[ClassAd]:
        """Call this before the commit, which may trim a cluster's ad from the store."""
        if self._epoch_files.config is not self.config:
            self._epoch_files = EpochFiles(self.config)
        return [
            ClassAd.from_wire(epoch.ad, ClassAd.from_wire(self._inherited_by(epoch, commit)))
            for epoch in (commit.epochs if self._epoch_files.is_enabled else ())
        ]

    def _inherited_by(self, epoch: Epoch, commit: Commit) -> WireAd:
        cluster = epoch.id.cluster
        if epoch.type != EPOCH:
            return {attr.CLUSTER_ID: cluster}
        return (dict(commit.clusters).get(cluster) or self._store.cluster(cluster)).ad

    async def _send_mail(self, mail: SendMail) -> None:
        from .mail.sending import send

        self.post(MailSent(mail.owner, await asyncio.to_thread(send, self._settings.mail, mail)))

    def _commit(self, change: Commit) -> None:
        """Block while the disk is full, since the core is ahead of the store. Jobs keep running."""
        self._store.max_history = self._settings.max_history
        self._store.max_epochs = self._settings.max_epochs
        while True:
            try:
                self._store.commit(change)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    raise
                log.error("waiting for room on the queue's disk", folder=self.state_dir)
                time.sleep(FULL_DISK_RETRY_S)
            else:
                return


def _stored_bytes(ads: ClusterAds) -> int:
    recipe = (ads.recipe.shared, *ads.recipe.parts.values()) if ads.recipe else ()
    return len(ads.procs) * BYTES_PER_QUEUED_JOB + sum(map(len, recipe))


def check(config: Config) -> None:
    ScheddSettings(config)
    check_format(os.path.join(pool_paths.state_dir(config, NAME), STORE_FILE))


def main(load: Callable[[], Config]) -> None:
    config = load()
    ScheddShell(load, config, NAME, address(Role.SCHEDD, config[pool.SCHEDD_NAME])).run()
