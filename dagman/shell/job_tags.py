"""The tag by which a workflow tool, such as Pegasus, marks a node's lines in the job state log."""

import os
import re

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.jobs.dag.graph import DagNode

NO_TAG = "-"

_COMMAND = re.compile(r"(?m)^[ \t]*([\w.+]+)[ \t]*=(.*)$")


def job_tag(node: DagNode) -> str:
    """The value of the command that +job_tag_name names, or of +pegasus_site.

    It is read from the description's text, since a PRE script's lines come before there is a job.
    """
    try:
        text = node.inline.text if node.inline else read_text(os.path.join(node.folder, node.source))
    except (OSError, UserError):
        return NO_TAG
    values = {_key(name): value.strip().strip("\"'") for name, value in _COMMAND.findall(text)}
    tag = values.get(_key(values.get("+job_tag_name", "+pegasus_site")), "")
    return "_".join(tag.split()) or NO_TAG


def _key(command: str) -> str:
    return re.sub(r"^my\.", "+", command.lower())
