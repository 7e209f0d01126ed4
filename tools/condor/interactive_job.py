"""The job that condor_submit -interactive queues: one that only holds its slot and its sandbox."""

from roost.base.errors import UserError
from roost.config import Config
from roost.config.settings import submit as settings
from roost.jobs import attributes as attr
from roost.jobs.arguments import join_new
from roost.jobs.status import UNIVERSES_WITHOUT_SLOT
from roost.jobs.submit import Description, Submission

SHELL = "/bin/sh"
DEFAULTS = {"executable": SHELL}
"""Read ahead of the description, which therefore needs no executable."""
OVERRIDES = {"shell": ""}
_PLACEHOLDER_SCRIPT = "while sleep 3600; do :; done"
_DEFAULT_DESCRIPTION = """
environment = "TMOUT=7200"
priority = 1000
request_memory = 512M
queue
"""


def default_description(config: Config, with_queue: bool) -> Description:
    if path := config[settings.INTERACTIVE_SUBMIT_FILE]:
        return Description.read(path)
    text = _DEFAULT_DESCRIPTION if with_queue else _DEFAULT_DESCRIPTION.removesuffix("queue\n")
    return Description.parse(text, "the interactive job")


def make_interactive(submission: Submission, config: Config) -> Submission:
    """The first job alone, with a program that only waits. Its own executable becomes an input file."""
    ad = submission.cluster
    if not submission.jobs:
        raise UserError("The description queues no job, so there is none to connect to.")
    if ad[attr.JOB_UNIVERSE] in UNIVERSES_WITHOUT_SLOT:
        raise UserError(
            "An interactive job cannot be in the local or scheduler universe.",
            hint="To run it on a node, add: -append universe=vanilla",
        )
    if ad[attr.CMD] != SHELL:
        ad["OrigCmd"] = ad[attr.CMD]
        if ad.get("TransferExecutable") is not False and ad.get("ShouldTransferFiles") != "NO":
            ad["TransferInput"] = ",".join(filter(None, (ad.get("TransferInput"), ad[attr.CMD])))
    for name in ("Args", "Arguments"):
        if arguments := ad.pop(name, None):
            ad["Orig" + name] = arguments
    for name in ("JobMaterializeMaxIdle", "JobMaterializeLimit"):
        ad.pop(name, None)
    if attr.DOCKER_IMAGE in ad or attr.CONTAINER_IMAGE in ad:
        ad["DockerOverrideEntrypoint"] = True  # An entry point need not run its arguments.
    ad.setdefault("JobDescription", "interactive job")
    ad |= {
        attr.CMD: SHELL,
        "Arguments": join_new(["-c", _PLACEHOLDER_SCRIPT]),
        "TransferExecutable": False,
        attr.INTERACTIVE_JOB: True,
        attr.INTERACTIVE_CONNECT_TIMEOUT: config[settings.INTERACTIVE_CONNECT_TIMEOUT],
    }
    return submission._replace(jobs=submission.jobs[:1], size=1, recipe=None)
