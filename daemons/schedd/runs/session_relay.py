"""Relaying job sessions between owners' tools and the startds that run their jobs."""

from dataclasses import dataclass
from itertools import count

from msgspec import structs

from roost.base.errors import UserError
from roost.classads import is_true
from roost.jobs.status import Status
from roost.protocol.addresses import Address
from roost.protocol.messages.job_sessions import (
    CloseSession,
    FromSession,
    OpenRunSession,
    OpenSession,
    SessionEnded,
    SessionInput,
)

from ..phases import RunPhase
from ..queue.job import Run
from ..queue.job_queue import JobQueue
from ..settings import ScheddSettings
from ..step import ScheddStep


@dataclass(slots=True)
class _Session:
    number: int
    tool: Address
    run: Run
    awaits_answer: bool = True


class SessionRelay:
    """Admits job sessions and passes their messages on. It keeps none of their data."""

    def __init__(self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue) -> None:
        self._step = step
        self._settings = settings
        self._queue = queue
        self._numbers = count(1)
        self._by_number: dict[int, _Session] = {}
        self._by_tool: dict[Address, _Session] = {}

    def open(self, tool: Address, user: str, request: OpenSession) -> None:
        """Raises UserError."""
        job = self._queue.get(request.job)
        if job is None or job.cluster.owner != user:
            raise UserError(f"Job {request.job} is not in the queue, or is not yours.")
        if not is_true(self._settings.enable_ssh_to_job.evaluate(job.ad, None, self._step.now)):
            raise UserError(f"Job {job.id} is denied by SCHEDD_ENABLE_SSH_TO_JOB.")
        if tool in self._by_tool:
            raise UserError("This connection already has a session.")
        if job.run and not job.run.claim:
            raise UserError(
                f"Job {job.id} is in the local or scheduler universe, where Roost opens no sessions.",
                hint="It runs in its own folder on the schedd's machine.",
            )
        if not (job.run and job.status is Status.RUNNING and _is_reachable(job.run)):
            problem = "The job is not running, or its node does not answer."
            self._step.send(tool, SessionEnded(0, problem=problem, may_retry=True))
            return
        session = _Session(next(self._numbers), tool, job.run)
        self._by_number[session.number] = self._by_tool[tool] = session
        self._step.note("opens a session in a job", job=str(job.id), user=user)
        self._step.send(job.run.node, OpenRunSession(session.number, job.run.id, request.program))

    def on_input(self, tool: Address, message: SessionInput) -> None:
        if (session := self._by_tool.get(tool)) is None:
            self._step.send(tool, SessionEnded(0, problem="This connection has no session."))
        elif session.awaits_answer:
            self._close(session, "Input came before the answer to the last.")
        else:
            session.awaits_answer = True
            self._step.send(session.run.node, structs.replace(message, session=session.number))

    def on_output(self, node: Address, message: FromSession) -> None:
        session = self._by_number.get(message.session)
        if session is None or session.run.node != node:
            return
        self._step.send(session.tool, message)
        if isinstance(message, SessionEnded):
            self._forget(session)
        elif message.is_answer:
            session.awaits_answer = False

    def on_link_reset(self, peer: Address) -> None:
        """A tool's or a node's link has ended or begun anew, so what was on its way is lost."""
        if session := self._by_tool.get(peer):
            self._forget(session)
            self._step.send(session.run.node, CloseSession(session.number))
        for session in [each for each in self._by_number.values() if each.run.node == peer]:
            self._close(session, "The connection to the job's node was lost.")

    def close_ended(self) -> None:
        """Close the sessions of runs that the schedd has given up, whose nodes may never say so."""
        for session in [each for each in self._by_number.values() if not _is_reachable(each.run)]:
            self._close(session, "The job has stopped running.")

    def _close(self, session: _Session, problem: str) -> None:
        self._forget(session)
        self._step.send(session.run.node, CloseSession(session.number))
        self._step.send(session.tool, SessionEnded(session.number, problem=problem))

    def _forget(self, session: _Session) -> None:
        del self._by_number[session.number], self._by_tool[session.tool]


def _is_reachable(run: Run) -> bool:
    return run.phase is RunPhase.EXECUTING and run.claim is not None and run.claim.node.is_synced
