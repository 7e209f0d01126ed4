"""Why a job's executable or a DAG's script could not start."""

import os
from contextlib import suppress

from roost.matching.explain import Finding
from roost.matching.explain.job_checks import executable_problems

_PROGRAM_BYTES = 256


def program_problems(path: str, runs_in_place: bool, runs_here: bool) -> list[Finding]:
    """The findings for a program, or none if it does not exist.

    Only one that `runs_in_place` needs its run bit, since a transferred copy is given one. Its interpreter is
    looked for only if it `runs_here`, on this machine.
    """
    name, start = os.path.basename(path), b""
    if os.path.isdir(path):
        return [Finding("not_executable", f"{path} is a folder.", fix="Name the program in it.", fatal=True)]
    if not os.path.isfile(path):
        return []
    found: list[Finding] = []
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(_PROGRAM_BYTES)
        found += executable_problems(name, start)
    words = start.partition(b"\n")[0][2:].split() if start.startswith(b"#!") and not found else []
    if runs_here and words and words[0].startswith(b"/") and not os.path.exists(words[0].partition(b"\0")[0]):
        text = f"The #! line of {name} names {os.fsdecode(words[0])}, which this machine does not have."
        found.append(Finding("no_interpreter", text, fix="Correct that line.", fatal=True))
    if runs_in_place and not os.access(path, os.X_OK):
        found.append(
            Finding("not_executable", f"{path} is not executable.", fix=f"chmod +x {path}", fatal=True)
        )
    return found


def missing_file(path: str, may_appear: bool) -> Finding:
    if may_appear:
        return Finding("not_yet", f"{path} does not exist yet, so an earlier step must write it.")
    return Finding(
        "missing_file", f"{path} does not exist.", fix="Create it, or correct its name.", fatal=True
    )
