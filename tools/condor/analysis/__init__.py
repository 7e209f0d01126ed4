"""condor_q -analyze and -better-analyze: HTCondor's layout and numbers, and then Roost's explanation.

steps.py         an expression as HTCondor prints it, and its table of conditions
forward.py       the slots that a job matches
reverse.py       the jobs that a slot matches
explanations.py  `roost why` for each job
"""

from collections.abc import Iterable
from contextlib import suppress

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.explain.why import Explainer
from roost.client.jobs.ids import is_named
from roost.client.pool import Pool

from ...common import job_selection
from ...common.options import Options
from . import forward, reverse
from .explanations import QueueExplainer


def report(pool: Pool, jobs: Iterable[ClassAd], options: Options) -> None:
    asked = options.last("analyze", "better-analyze")
    better = asked is not None and asked.name == "better-analyze"
    words = asked.suffix.lower().split(",") if asked else []
    explainer = QueueExplainer(pool)
    slots, now = _chosen_slots(explainer, options), pool.now
    if "reverse-analyze" in options or any(word.startswith("rev") for word in words):
        in_full = better or "machine" in options or len(slots) == 1
        _print(reverse.analysis(slots, list(jobs), now) if in_full else reverse.table(slots, list(jobs), now))
    elif any(word.startswith("sum") for word in words):
        _print(forward.table(jobs, slots, now))
    else:
        analysis = forward.JobAnalysis(slots, now, better)
        for job in jobs:
            _print(analysis.lines(job))
            with suppress(UserError):  # It left the queue, and there is no history.
                _print(["Roost: " + explainer.text(job), ""])


def _chosen_slots(explainer: Explainer, options: Options) -> list[ClassAd]:
    constraint = job_selection.conjunction(options.values("mconstraint"))
    slots = explainer.pool.ads(constraint=constraint) if constraint else explainer.slots
    if names := options.values("machine"):
        return [slot for slot in slots if any(is_named(slot["Name"], name) for name in names)]
    return slots


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
