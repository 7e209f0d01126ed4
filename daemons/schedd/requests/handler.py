"""Authorizing users' requests, and routing each to the component that answers it."""

from functools import cache, partial

from roost.base.errors import UserError
from roost.classads import ParseError
from roost.protocol.addresses import Address, user_and_host
from roost.protocol.messages import grow, job_sessions, requests, usage
from roost.protocol.messages.common import Done, JobId, Message, Refusal

from ..components import Components
from .job_sets import join_job_sets
from .selector import Selector
from .slices import UnfinishedRequests, Work
from .workload import workload

READ_ONLY_REQUESTS = (
    requests.QueryJobs,
    requests.Summarize,
    requests.QueryHistory,
    usage.QueryUsage,
    usage.QueryUsageOverTime,
    requests.Explain,
    requests.QueryAttempts,
    requests.QueryQueues,
)
"""Requests that change nothing."""
_READS = (*READ_ONLY_REQUESTS, requests.Subscribe, requests.AwaitLogs)
"""Requests that need only the right to read."""


class RequestHandler:
    """Answers a user's request, or refuses it with the reason."""

    def __init__(self, components: Components) -> None:
        self.unfinished = UnfinishedRequests()
        self._components = components

    def may_change(self, peer: Address, job_id: JobId) -> bool:
        (user, host), job = user_and_host(peer), self._components.queue.find(job_id)
        if job is None or self._components.settings.access.write_refusal(user, host):
            return False
        return self._components.job_actions.may_change(user, job.cluster.owner)

    def serve(self, peer: Address, request: Message) -> None:
        self.unfinished.start(self._serve(peer, request))

    def _serve(self, peer: Address, request: Message) -> Work[None]:
        components, (user, host) = self._components, user_and_host(peer)
        first_step = components.step.number
        access, only_reads = components.settings.access, isinstance(request, _READS)
        try:
            if refusal := (access.read_refusal if only_reads else access.write_refusal)(user, host):
                raise UserError(refusal)
            if only_reads:
                answer = self._read(peer, user, request)
            else:
                answer = yield from self._write(peer, user, host, request)
        except UserError as error:
            advice = " ".join(filter(None, (error.expected and f"Expected: {error.expected}.", error.hint)))
            components.step.send(peer, Refusal(error.problem, advice))
        except ParseError as error:
            components.step.send(peer, Refusal(f"An attribute cannot be read: {error}"))
        else:
            if answer and only_reads:
                components.step.send(peer, answer)
            elif answer and components.step.number != first_step:
                components.user_logs.answer_when_written(peer, user, answer)
            elif answer:
                components.user_logs.answer(peer, user, answer)

    def _read(self, peer: Address, user: str, request: Message) -> Message | None:
        components = self._components
        may_see = partial(components.job_actions.may_change, user)
        match request:
            case requests.QueryJobs():
                return components.queries.jobs(request, cache(may_see))
            case requests.Summarize():
                return components.queries.summary(request, components.settings.name, cache(may_see))
            case requests.QueryHistory():
                return components.queries.history(request, cache(may_see))
            case usage.QueryUsage():
                return components.usage.page(request)
            case usage.QueryUsageOverTime():
                return components.usage.over_time(request)
            case requests.Explain():
                return components.explanations.explain(request.job, may_see)
            case requests.QueryAttempts():
                return components.explanations.attempts(request.cluster, cache(may_see))
            case requests.Subscribe():
                components.user_logs.subscribers[peer] = Selector(request.selection, may_see)
                return Done()
            case requests.AwaitLogs():
                components.user_logs.answer_when_written(peer, user, Done())
                return None
        return components.explanations.queues()

    def _write(self, peer: Address, user: str, host: str, request: Message) -> Work[Message | None]:
        components = self._components
        match request:
            case requests.NewClusters():
                granted = components.submissions.grant(user, request.count)
                components.save_counters()
                return granted
            case requests.Submit():
                if components.settings.use_job_sets:
                    join_job_sets(components.queue, user, request.clusters)
                warnings = yield from components.submissions.submit(user, host, request.clusters)
                warnings += components.notifications.warnings(user, [ads.id for ads in request.clusters])
                return requests.Submitted(warnings)
            case requests.Act() | requests.Edit():
                return (yield from components.job_actions.change(user, host, request))
            case requests.PauseQueue():
                return self._pause(user, host, request)
            case grow.QueryWorkload() if self._may_provision(user, host):
                return workload(components, request)
            case job_sessions.OpenSession():
                components.job_sessions.open(peer, user, request)
                return None
            case job_sessions.SessionInput():
                components.job_sessions.on_input(peer, request)
                return None
            case requests.Peek():
                job = components.queue.get(request.job)
                if job is None or not self.may_change(peer, job.id):
                    raise UserError(f"Job {request.job} is not in the queue, or is not yours.")
                components.reports.peek(peer, job, request)
                return None
        raise UserError(f"This schedd does not take {type(request).__name__} requests.")

    def _may_provision(self, user: str, host: str) -> bool:
        """A workload has any attributes that are asked for, private ones too."""
        settings = self._components.settings
        sees_all = not settings.shared_pool or settings.access.is_super(user)
        return sees_all and settings.access.is_administrator(user, host)

    def _pause(self, user: str, host: str, request: requests.PauseQueue) -> Done:
        settings = self._components.settings
        if not settings.access.is_administrator(user, host):
            raise UserError(f"{user} may not pause or resume queues: that needs ALLOW_ADMINISTRATOR.")
        if (queue := settings.queues.get(request.name)) is None:
            raise UserError(f"There is no queue named {request.name}.", hint="`roost queues` lists them.")
        self._components.throttles.pause(queue, request.paused)
        self._components.save_counters()
        return Done()
