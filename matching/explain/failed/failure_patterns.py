"""A cluster's runs by machine, and the pattern in their failures."""

from collections import Counter
from collections.abc import Mapping, Sequence

from roost.base.wording import counted, listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr

from ..findings import Finding
from .runs import PastRun, ending, failure, has_failed, node_of

MAX_ROWS_SHOWN = 20
MIN_FAILURE_SHARE = 0.8
MIN_FAILURE_RATIO = 3
"""A machine that also completes jobs is blamed only if it fails this many times as often as the others."""
MIN_JOBS_TO_BLAME = 3


def outcomes(job: ClassAd, runs_by_proc: Mapping[int, Sequence[PastRun]], now: float) -> list[Finding]:
    """A table of the runs by machine, the pattern in their failures, and an example. `job` is any one."""
    runs = [run for each in runs_by_proc.values() for run in each]
    if not runs:
        return []
    failed = [run for run in runs if has_failed(job, run, now)]
    succeeded = [run for run in runs if run.outcome == "exited" and not has_failed(job, run, now)]
    table = Finding("outcomes", "Runs by machine:", _table(runs, succeeded, failed))
    if not failed:
        return [table]
    usual = Counter(map(ending, failed)).most_common(1)[0][0]
    in_order = ((proc, run) for proc in sorted(runs_by_proc) for run in runs_by_proc[proc])
    proc, run = next((proc, run) for proc, run in in_order if ending(run) == usual)
    example = failure(job, run, now)
    example = example._replace(text=f"Job {job.get(attr.CLUSTER_ID)}.{proc}, for one: {example.text}")
    procs = [proc for proc, each in runs_by_proc.items() if any(has_failed(job, run, now) for run in each)]
    return [table, _pattern(failed, succeeded, sorted(procs)), example]


def _table(runs: list[PastRun], succeeded: list[PastRun], failed: list[PastRun]) -> list[str]:
    total, good = Counter(map(node_of, runs)), Counter(map(node_of, succeeded))
    bad: dict[str, Counter[str]] = {node: Counter() for node in total}
    for run in failed:
        bad[node_of(run)][ending(run)] += 1
    nodes = sorted(total, key=lambda node: (-bad[node].total(), node))
    width = max(len("MACHINE"), *map(len, nodes[:MAX_ROWS_SHOWN]))
    lines = [f"{'MACHINE':<{width}}   RUNS     OK  FAILED"]
    for node in nodes[:MAX_ROWS_SHOWN]:
        how = listed(f"{name} ({count})" for name, count in bad[node].most_common())
        lines.append(f"{node:<{width}} {total[node]:6} {good[node]:6} {bad[node].total():7}  {how}".rstrip())
    return lines + [f"and {len(nodes) - MAX_ROWS_SHOWN:,} more"] * (len(nodes) > MAX_ROWS_SHOWN)


def _pattern(failed: list[PastRun], succeeded: list[PastRun], procs: list[int]) -> Finding:
    failures_by_node, endings = Counter(map(node_of, failed)), Counter(map(ending, failed))
    successes_by_node = Counter(map(node_of, succeeded))
    (worst, there), how = failures_by_node.most_common(1)[0], listed(endings)
    every = "The one failure was" if len(failed) == 1 else f"All {len(failed):,} failures were"
    suspects = [node for node in failures_by_node if node not in successes_by_node]
    if successes_by_node and len(suspects) == len(failures_by_node):
        text = f"{every} on {listed(failures_by_node)}, {how}. Other machines complete these jobs."
    elif len(failures_by_node) > 1 and _stands_out(worst, failures_by_node, successes_by_node):
        suspects = [worst]
        text = f"{there:,} of {counted(len(failed), 'failure')} were on {worst}, {how}."
    elif not successes_by_node and len(failures_by_node) > 1:
        return Finding(
            "bad_job", f"Every run failed, on all {len(failures_by_node)} machines, {how}: look at the job."
        )
    else:
        text = f"{every} {how}, in {'job' if len(procs) == 1 else 'jobs'} {listed(procs, 8)}."
        return Finding("failures", text)
    if len(procs) < MIN_JOBS_TO_BLAME:  # So few jobs may be at fault themselves.
        return Finding("failures", text)
    clauses = " && ".join(f'Machine != "{node}"' for node in suspects[:3])
    return Finding("bad_node", text, fix=f"Repair {listed(suspects)}, or add requirements = {clauses}")


def _stands_out(node: str, failed: Counter[str], succeeded: Counter[str]) -> bool:
    """Whether the node has most of the failures, at a higher rate than its share of the runs explains."""
    bad_elsewhere, good_elsewhere = failed.total() - failed[node], succeeded.total() - succeeded[node]
    if not good_elsewhere or failed[node] < MIN_FAILURE_SHARE * failed.total():
        return False
    rate = failed[node] / (failed[node] + succeeded[node])
    return rate >= MIN_FAILURE_RATIO * bad_elsewhere / (bad_elsewhere + good_elsewhere)
