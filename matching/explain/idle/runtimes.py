"""Jobs that wait because no machine has the container runtime that they need."""

from collections.abc import Sequence

from roost.classads import ClassAd, Expr
from roost.jobs.containers import ALL_FEATURES, FEATURES, SINGULARITY, image_of

from ..findings import Finding

NO_RUNTIME = "no_runtime"
_APPTAINER = "Install Apptainer on a node, as with `conda install -c conda-forge apptainer`"
_DOCKER = "Install Docker on a node, and let the pool's account use it"
_RESTART = "Then run `roost down` and `roost up` there."


def missing_runtime(job: ClassAd, slots: Sequence[ClassAd], now: float) -> Finding | None:
    """The finding for a job that names an image and requires a runtime that no slot has."""
    if not image_of(job, slots[0], now):
        return None
    required = {name for _, name in Expr.of(job.get("Requirements", True)).references}
    missing = {
        name
        for name in ALL_FEATURES
        if name.lower() in required and not any(slot.get(name) is True for slot in slots)
    }
    if not missing:
        return None
    able = [name for name, features in FEATURES.items() if missing.issubset(features)] or list(FEATURES)
    runtime = " or ".join(able).replace(SINGULARITY, "Apptainer")
    fix = _APPTAINER if SINGULARITY in able else _DOCKER
    problems = {
        f"{slot.get('Machine')}: {problem}"
        for slot in slots
        for name in able
        if (problem := slot.get(f"{name}OfflineReason"))
    }
    text = f"Its container needs {runtime}, which no machine has."
    return Finding(NO_RUNTIME, text, sorted(problems), f"{fix}. {_RESTART}", fatal=True)


def with_every_runtime(slots: Sequence[ClassAd]) -> list[ClassAd]:
    copies = [slot.copy() for slot in slots]
    for slot in copies:
        slot.update(ALL_FEATURES)
    return copies
