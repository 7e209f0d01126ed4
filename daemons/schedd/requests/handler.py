"""Users' requests: who may ask what, and which part answers."""

from functools import partial

from roost.base.errors import UserError
from roost.classads import ParseError
from roost.protocol.addresses import Address, user_and_host
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import Done, JobId, Message, Refusal

from ..components import Components
from .selector import Selector

READ_ONLY_REQUESTS = (
    ask.QueryJobs,
    ask.Summarize,
    ask.QueryHistory,
    ask.Explain,
    ask.QueryAttempts,
    ask.QueryQueues,
)
"""Requests that change nothing."""
_READS = (*READ_ONLY_REQUESTS, ask.Subscribe, ask.AwaitLogs)
"""Those for which the right to read is enough."""


class RequestHandler:
    def __init__(self, parts: Components) -> None:
        self._parts = parts

    def may_change(self, peer: Address, job_id: JobId) -> bool:
        (user, host), job = user_and_host(peer), self._parts.queue.get(job_id)
        if job is None or self._parts.settings.access.write_refusal(user, host):
            return False
        return self._parts.commands.may_change(user, job.cluster.owner)

    def serve(self, peer: Address, request: Message) -> None:
        parts, (user, host) = self._parts, user_and_host(peer)
        access, only_reads = parts.settings.access, isinstance(request, _READS)
        try:
            if refusal := (access.read_refusal if only_reads else access.write_refusal)(user, host):
                raise UserError(refusal)
            answer = self._read(peer, user, request) if only_reads else self._write(peer, user, host, request)
        except UserError as error:
            advice = " ".join(filter(None, (error.expected and f"Expected: {error.expected}.", error.hint)))
            parts.step.send(peer, Refusal(error.problem, advice))
        except ParseError as error:
            parts.step.send(peer, Refusal(f"An attribute cannot be read: {error}"))
        else:
            if answer and only_reads:
                parts.step.send(peer, answer)
            elif answer:
                parts.user_logs.answer(peer, user, answer)

    def _read(self, peer: Address, user: str, request: Message) -> Message | None:
        parts = self._parts
        match request:
            case ask.QueryJobs():
                return parts.queries.jobs(request)
            case ask.Summarize():
                return parts.queries.summary(request, parts.settings.name)
            case ask.QueryHistory():
                return parts.queries.history(request)
            case ask.Explain():
                return parts.explanations.explain(request.job, partial(parts.commands.may_change, user))
            case ask.QueryAttempts():
                return parts.explanations.attempts(request.cluster, partial(parts.commands.may_change, user))
            case ask.Subscribe():
                parts.user_logs.subscribers[peer] = Selector(request.selection)
                return Done()
            case ask.AwaitLogs():
                parts.user_logs.answer_when_written(peer, user, Done())
                return None
        return parts.explanations.queues()

    def _write(self, peer: Address, user: str, host: str, request: Message) -> Message | None:
        parts = self._parts
        match request:
            case ask.NewClusters():
                granted = parts.submissions.grant(user, request.count)
                parts.save_counters()
                return granted
            case ask.Submit():
                return ask.Submitted(parts.submissions.submit(user, host, request.clusters))
            case ask.Act():
                return parts.commands.act(user, request)
            case ask.Edit():
                return parts.commands.edit(user, host, request)
            case ask.PauseQueue():
                return self._pause(user, host, request)
            case ask.Peek():
                job = parts.queue.get(request.job)
                if job is None or not self.may_change(peer, job.id):
                    raise UserError(f"Job {request.job} is not in the queue, or is not yours.")
                parts.reports.peek(peer, job, request)
                return None
        raise UserError(f"This schedd does not take {type(request).__name__} requests.")

    def _pause(self, user: str, host: str, request: ask.PauseQueue) -> Done:
        settings = self._parts.settings
        if not settings.access.is_administrator(user, host):
            raise UserError(f"{user} may not pause or resume queues: that needs ALLOW_ADMINISTRATOR.")
        if (queue := settings.queues.get(request.name)) is None:
            raise UserError(f"There is no queue named {request.name}.", hint="`roost queues` lists them.")
        self._parts.throttles.pause(queue, request.paused)
        self._parts.save_counters()
        return Done()
