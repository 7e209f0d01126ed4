"""The submit language: a `Description` and a `Context` go into `expand`, and job ads come out.

description.py   the text, and the macros that it defines
context.py       who submits, where and when
expansion.py     `expand`, which ties the others together
job_maker.py     the jobs of one queue statement
recipe.py        what a factory's jobs are made from, and making them later
queue.py         the queue statement, as rows of variables
rows.py          splitting the rows of a `queue from` table, and warnings about them
commands.py      the table of submit commands
ignored.py       the job attributes that HTCondor acts on and Roost does not
holds.py         the attributes of a job that is submitted held
values.py        parsing of sizes, paths and expressions
rules/           the functions that turn commands into attributes
draft.py         the job ad under construction, which the rules read and write
job_template.py  runs every rule for the first job, and for later jobs only the rules whose result can differ

changed_commands.py  applying commands to a job that exists only as an ad, for `roost rerun`
related_commands.py  reading back from such an ad the commands that a changed one depends on
"""

from .context import Context
from .description import Description
from .expansion import MAX_JOBS, Submission, expand
from .job_maker import Recipe

__all__ = ["MAX_JOBS", "Context", "Description", "Recipe", "Submission", "expand"]
