"""Every shortcut, with a way to turn it off from outside the product.

A shortcut is turned off by a setting where there is one, and otherwise by patching the code. Patches import
their modules late, because real commands and daemons load this file too, as part of `sitecustomize`.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pkgutil import resolve_name
from typing import NamedTuple


class Shortcut(NamedTuple):
    settings: str = ""
    patch: Callable = lambda assign: None
    """Takes a function like `setattr`."""


def replacing(target, make):
    """A patch that puts `make(real)` in the place of "module:name", which must exist."""

    def patch(assign):
        owner, _, name = target.replace(":", ":.").rpartition(".")
        owner = resolve_name(owner.replace(":.", ":"))
        assign(owner, name, make(getattr(owner, name)))

    return patch


def together(*patches):
    return lambda assign: [patch(assign) for patch in patches]


def _whole_ad(_):
    from roost.daemons.schedd.claims.autoclusters import _Basis

    def basis(self, ad):
        values = {name.lower(): value for name, value in ad.flattened().items()}
        return _Basis(frozenset(values), frozenset((key, type(each), each) for key, each in values.items()))

    return basis


def _offer_alone(real):
    def offer(self, job, now):
        self._bases[job.cluster] = self._basis(job.ad)
        real(self, job, now)

    return offer


def _send_cluster_ad(real):
    def send(self, run, claim, inputs):
        claim.shared_version = claim.node.shared_version = None
        real(self, run, claim, inputs)

    return send


def _record_each(_):
    def record(self, jobs, *details, **named):
        for job in jobs:
            self.record(job, *details, **named)

    return record


def _run_every_rule(real):
    def job(self, proc):
        self._template, self.draft.earlier = None, {}
        return real(self, proc)

    return job


def _read_everything(real):
    def init(self, ask, subject, reads, resources):
        real(self, ask, subject, reads._replace(opaque=True, volatile=True), resources)

    return init


def _watch_always(_):
    from roost.jobs.policy import CheckFrequency

    return lambda self, job: CheckFrequency.ALWAYS


def _one_event_each(real):
    def step(self, events, now):
        backlog = vars(self).setdefault("backlog", [])
        backlog += events
        actions = real(self, [backlog.pop(0)] if backlog else [], now)
        if backlog:
            self.wake_at = now.steady
        return actions

    return step


def _general_code(_):
    return lambda *arguments: arguments[-1]


def _parse_anew(real):
    def add(self, source, old):
        expr = real(self, source, old)
        self.entries.clear()
        return expr

    return add


def _without_memoization(assign):
    """Only bounded caches are shortcuts. The others make a table or a singleton once."""
    for module in [module for name, module in sys.modules.items() if name.startswith("roost.")]:
        for name, value in list(vars(module).items()):
            if hasattr(type(value), "cache_info") and value.cache_info().maxsize:
                assign(module, name, value.__wrapped__)


def _patched(*replacements):
    return Shortcut(patch=together(*(replacing(*each) for each in replacements)))


IN_COMMANDS = {
    "submit recipe": _patched(("roost.jobs.submit.job_maker:JobMaker._job", _run_every_rule)),
    "specialised comparisons": _patched(
        ("roost.classads.compiler:_equals_text", _general_code),
        ("roost.classads.compiler:_compares_with_number", _general_code),
        ("roost.classads.compiler:_compares_with_request", _general_code),
    ),
    "expressions compiled once": _patched(
        ("roost.classads.expr:_Cache.add", _parse_anew),
        ("roost.classads.expr:_cache", lambda real: type(real)()),
    ),
}
IN_DAEMONS = {
    "claim reuse": Shortcut("CLAIM_WORKLIFE = 0"),
    "autoclusters": _patched(
        ("roost.daemons.schedd.claims.autoclusters:Autoclusters._basis", _whole_ad),
        ("roost.daemons.schedd.claims.autoclusters:Autoclusters.offer", _offer_alone),
    ),
    "cluster ad sent once": _patched(
        ("roost.daemons.schedd.runs.dispatch:Dispatcher._send", _send_cluster_ad)
    ),
    "event formatted once": _patched(
        ("roost.daemons.schedd.storage.user_log:UserLogs.record_alike", _record_each)
    ),
    "history prefilter": _patched(("roost.daemons.schedd.storage.store:MAX_NAMES_PREFILTERED", lambda _: 0)),
    "negotiator's indexes": _patched(
        ("roost.matching.negotiation.search.criteria:Criterion.__init__", _read_everything),
        ("roost.matching.negotiation.search.criteria:_beyond_amounts", lambda _: lambda clause, job: clause),
    ),
    "requests skipped by size": _patched(
        (
            "roost.matching.negotiation.search.request_queue:SizeLimit.allows",
            lambda _: lambda self, needs: True,
        )
    ),
    "selective periodic policy": _patched(("roost.jobs.policy:JobPolicy.check_frequency", _watch_always)),
    "batched commits": _patched(("roost.daemons.schedd.core:Schedd.step", _one_event_each)),
    "memoized functions": Shortcut(patch=_without_memoization),
}
SIMULATED = IN_COMMANDS | IN_DAEMONS
"""Those in the cores, which the simulator runs."""

IN_SHELLS = {
    "deferred imports": _patched(
        ("roost.base.deferred_imports:defer", lambda _: lambda name, **known: None),
        ("roost.base.deferred_imports:left_out", lambda _: lambda *names: nullcontext()),
    ),
    "Unix socket": _patched(
        ("roost.client.transport.connection:runs_here", lambda _: lambda config, daemon: False)
    ),
    "local files opened in the event loop": _patched(
        ("roost.daemons.execution.local_paths:_remote_mounts", lambda _: lambda second: {"/"})
    ),
    "small files inline": _patched(
        (
            "roost.daemons.startd.starter.sandbox:Sandbox._run_inline_or_in_worker",
            lambda real: lambda self, workers, _, *work: real(self, workers, False, *work),
        )
    ),
    "spawner": _patched(("roost.daemons.execution.spawner:SYS_CLONE", lambda _: None)),
    "postponed commits": _patched(
        ("roost.daemons.schedd.settings:ScheddSettings.commit_delay_s", lambda _: 0.0)
    ),
    "messages that wait": _patched(("roost.protocol.transport.bus:SEND_DELAY_S", lambda _: 0.0)),
    "inputs compared": _patched(("roost.transfer.blob_store:MAX_SOURCES", lambda _: 0)),
    "content store": Shortcut("SHARED_FILE_STORE = false\nMAX_FILE_STORE_MB = 0"),
}
EVERY = IN_SHELLS | SIMULATED
"""In the order in which they are turned off."""


def settings_without(names):
    return "".join(f"{EVERY[name].settings}\n" for name in names)


def turn_off(names, assign=setattr):
    for name in names:
        EVERY[name].patch(assign)
