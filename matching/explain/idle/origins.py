"""Clauses of a job's requirements that its user did not write, and what the user can do about them."""

from typing import NamedTuple

from roost.classads import ClassAd, nodes
from roost.jobs.provenance import ADDED_BY_POOL

from ...feasibility import Condition, conditions_of


class Origin(NamedTuple):
    who: str
    fix: str


POOL = Origin(
    "added by the pool",
    "APPEND_REQUIREMENTS or a job transform added that clause. Ask the pool's administrator about it.",
)
_QUEUE = Origin("its queue's rule", "Use another queue: `roost queues` lists them.")
URL_SCHEME_FIX = (
    "To rehearse the job, map the URL to a folder in the pool's settings, as in FILETRANSFER_URL_MAP = "
    "osdf:///ospool = /data/ospool, or use --like. To transfer it, add a plug-in to FILETRANSFER_PLUGINS "
    "or to the job's transfer_plugins. For s3:// and gs://, pip install obstore."
)
_FIXES = {
    "hasfiletransferpluginmethods": f"No machine can transfer one of its URLs. {URL_SCHEME_FIX}",
    "hasjobtransferplugins": "No machine runs a job's own plug-ins. Set ENABLE_URL_TRANSFERS = true on one.",
    "hasfiletransfer": "No machine can be sent its files. Submit from one that shares their file system.",
    "hasselfcheckpointtransfers": "No machine can save its checkpoints. Leave out checkpoint_exit_code.",
    "cudamaxsupportedversion": "No machine supports that CUDA version. Lower cuda_version, or leave it out.",
}
"""Advice for a clause that condor_submit added, by the machine attribute that the clause reads."""


def origin_of(condition: Condition, job: ClassAd) -> Origin | None:
    """Who added the clause, or None if the user wrote it. condor_submit's are recognized by their form."""
    if condition.name == "QueueRequirements":
        return _QUEUE
    if any(each.clause == condition.clause for each in conditions_of("job", ADDED_BY_POOL, job)):
        return POOL
    match condition.clause.node:
        case nodes.Binary("==", nodes.Reference("Arch" | "OpSys" as name, "target"), nodes.Literal(str(own))):
            is_own = own.lower() in str(job.get("CondorPlatform") or own).lower()
            fix = f"A job asks for your own {name} unless its requirements name another."
            return Origin(f"by default, your own {name}", fix) if is_own else None
        case nodes.Binary(
            "==", nodes.Reference("FileSystemDomain", "target"), nodes.Reference("FileSystemDomain", "my")
        ):
            fix = "No machine shares your file system. Add should_transfer_files = YES"
        case nodes.Binary(">=", nodes.Reference("Disk", "target"), nodes.Reference("DiskUsage")):
            fix = "Its program and inputs take more disk than any machine has. Send less."
        case nodes.Call("regexp", (nodes.Reference(request), nodes.Reference(name, "target"))) if (
            request == f"Request{name}"
        ):
            fix = f"That clause is made from the job's {request}. Change that, or leave it out."
        case _:
            read = condition.clause.references
            fix = next((fix for name, fix in _FIXES.items() if ("target", name) in read), "")
    return Origin("added by condor_submit", fix) if fix else None
