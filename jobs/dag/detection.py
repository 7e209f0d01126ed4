"""Telling a DAG from a submit description, for the commands that take either."""

import os
import re
from contextlib import suppress

from roost.base.text import tidy

from .line import SYNTAX

SAMPLE_CHARS = 2**20

_KEYWORDS = "|".join(keyword.replace("-", "[-_]") for keyword in SYNTAX)
_FIRST_COMMAND = re.compile(
    r"^[ \t]*(?:"
    r"[\w.+]+[ \t]*@?=|queue\b|(?:if|use)[ \t]|include(?:[ \t]+(?:ifexist|command)\b.*)?[ \t]*:"
    rf"|(?P<dag>(?:{_KEYWORDS})[ \t\\])"
    r")",
    re.MULTILINE | re.IGNORECASE,
)


def is_dag_file(path: str) -> bool:
    """Whether the file is a DAG, judged by its first line that is a DAG command or a submit command.

    The file name decides if there is no such line, or if the file cannot be read twice, as a pipe cannot.
    """
    if os.path.isfile(path):
        # The file's own reader reports what is wrong with it.
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            if command := _FIRST_COMMAND.search(tidy(file.read(SAMPLE_CHARS))):
                return bool(command["dag"])
    return path.lower().endswith(".dag")
