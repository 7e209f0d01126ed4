"""What running jobs ask of the schedd through Chirp.

The node has checked each request, and the schedd checks it again against its own copy of the ad. So a node
reaches only the files of owners who asked for that, and a job can set only what its owner could.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from roost.base.errors import UserError
from roost.classads import ClassAd, ParseError, parse, unparse
from roost.classads.ad import is_name
from roost.jobs import attributes as attr
from roost.jobs import chirp
from roost.jobs.chirp import ChirpError, Code, Rights
from roost.jobs.events import build
from roost.protocol.messages.claims import ChirpAnswer, ChirpRequest

from ..effects import ServeChirpFile
from ..queue.job import Job, Run
from ..requests.job_actions import JobActions
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.user_log import UserLogs

MAX_LOG_CHARACTERS = 1023
MAX_OWN_ATTRIBUTES = 1000
"""A job whose ad has this many, beside its cluster's, can add no more."""
_SCRIPT_RESULT = re.compile("(Pre|Post)Exit(Code|Signal|BySignal)")
_MAX_SCRIPT_RESULTS = 4
_RIGHTS_ATTRIBUTES = frozenset({"wantioproxy", "wantremoteupdates"})


@dataclass(eq=False, repr=False)
class ChirpRequests:
    """Answers requests about a job's ad and log, and passes those about files to the shell."""

    _step: ScheddStep
    _settings: ScheddSettings
    _user_logs: UserLogs
    _job_actions: JobActions

    def serve(self, run: Run, request: ChirpRequest) -> None:
        job, now, right = run.job, self._step.now, chirp.right_for(request.command)
        try:
            if right not in chirp.wanted_rights(job.ad, now):
                raise ChirpError(Code.NOT_AUTHORIZED)
            if right is Rights.FILES:
                folder = job.expanded_ad().string(attr.IWD, now, "/")
                self._step.do(ServeChirpFile(job.cluster.owner, run.node, folder, request))
                return
            data = self._answer(
                run, request.command, [word.decode(errors="replace") for word in request.words]
            )
            answer = ChirpAnswer(request.number, len(data), data)
        except ChirpError as error:
            answer = ChirpAnswer(request.number, error.code)
        self._step.send(run.node, answer)

    def take_delayed(self, run: Run, values: Mapping[str, str]) -> None:
        """Set the attributes that came with a node's report. A refusal is only logged."""
        if not values:
            return
        job, settings = run.job, self._settings
        is_wanted = Rights.DELAYED in chirp.wanted_rights(job.ad, self._step.now)
        for name, text in islice(values.items(), settings.max_delayed_attributes + _MAX_SCRIPT_RESULTS):
            is_delayed = is_wanted and chirp.may_be_delayed(name, settings.delayed_attributes)
            try:
                if not (is_delayed or _SCRIPT_RESULT.fullmatch(name)):
                    raise ChirpError(Code.NOT_AUTHORIZED)
                self._set(job, name, text)
            except ChirpError:
                self._step.note("refused a job's attribute", job=str(job.id), attribute=name[:100])

    def _answer(self, run: Run, command: str, words: list[str]) -> bytes:
        match command, words:
            case "get_job_attr", [name]:
                if (value := run.job.ad.lookup(name.lower())) is None:
                    raise ChirpError(Code.DOES_NOT_EXIST)
                return unparse(value, old=True).encode(errors="replace")
            case "set_job_attr", [name, text]:
                self._set(run.job, name, text)
            case "ulog", [text]:
                if not run.decides_outcome:  # The event that ended the run must stay its last.
                    raise ChirpError(Code.OFFLINE)
                self._user_logs.record(run.job, build.generic, text[:MAX_LOG_CHARACTERS])
            case _:
                raise ChirpError(Code.INVALID_REQUEST)
        return b""

    def _set(self, job: Job, name: str, text: str) -> None:
        if not is_name(name) or len(name) + len(text) > chirp.MAX_LINE_BYTES:
            raise ChirpError(Code.INVALID_REQUEST)
        if name.lower() in _RIGHTS_ATTRIBUTES or name.lower() in self._settings.protected_attributes:
            raise ChirpError(Code.NOT_AUTHORIZED)
        if name not in job.ad and len(job.ad.attrs) >= MAX_OWN_ATTRIBUTES:
            raise ChirpError(Code.TOO_BIG)
        try:
            values = ClassAd({name: parse(text, old=True)}).to_wire()
        except ParseError:
            raise ChirpError(Code.INVALID_REQUEST) from None
        try:
            self._job_actions.edit_own(job, values)
        except UserError:
            raise ChirpError(Code.NOT_AUTHORIZED) from None
