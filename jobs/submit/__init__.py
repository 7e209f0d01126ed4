"""The submit language: a `Description` and a `Context` go into `expand`, and job ads come out.

description.py   the text, and the macros that it defines
queue.py         the forms of `queue`, as rows of variables
rows.py          how a table's rows are split, and the warnings about that
commands.py      the one table of submit commands
ignored.py       the job attributes that HTCondor acts on and Roost does not
rules/           from commands to attributes, a small function for each concern
draft.py         what a rule reads and writes
recipe.py        runs every rule for a statement's first job, and for the others only those that can differ
"""

from .context import Context
from .description import Description
from .expansion import MAX_JOBS, Submission, expand

__all__ = ["MAX_JOBS", "Context", "Description", "Submission", "expand"]
