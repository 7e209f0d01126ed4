"""condor_q -analyze and -better-analyze: HTCondor's layout and numbers, and then Roost's explanation.

steps.py    an expression as HTCondor prints it, and its table of conditions
forward.py  the slots that a job matches
reverse.py  the jobs that a slot matches
"""

from collections.abc import Iterable

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.explain.why import Explainer
from roost.client.jobs.ids import id_of, is_named
from roost.client.pool import Pool

from ...common import job_selection
from ...common.options import Options
from . import forward, reverse


def report(pool: Pool, jobs: Iterable[ClassAd], options: Options) -> None:
    asked = options.last("analyze", "better-analyze")
    better = asked is not None and asked.name == "better-analyze"
    words = asked.suffix.lower().split(",") if asked else []
    explainer = Explainer(pool)
    slots, now = _chosen_slots(explainer, options), pool.now
    if "reverse-analyze" in options or any(word.startswith("rev") for word in words):
        in_full = better or "machine" in options or len(slots) == 1
        _print(reverse.analysis(slots, list(jobs), now) if in_full else reverse.table(slots, list(jobs), now))
    elif any(word.startswith("sum") for word in words):
        _print(forward.table(jobs, slots, now))
    else:
        for job in jobs:
            _print(forward.analysis(job, slots, now, better))
            try:
                _print(["Roost: " + "\n".join(explainer.job(id_of(job)).lines()), ""])
            except UserError:  # It left the queue, and there is no history.
                continue


def _chosen_slots(explainer: Explainer, options: Options) -> list[ClassAd]:
    constraint = job_selection.conjunction(options.values("mconstraint"))
    slots = explainer.pool.ads(constraint=constraint) if constraint else explainer.slots
    if names := options.values("machine"):
        return [slot for slot in slots if any(is_named(slot["Name"], name) for name in names)]
    return slots


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
