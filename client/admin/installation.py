"""Where this installation of Roost keeps its commands."""

import os
import sys
import sysconfig


def scripts_folder() -> str:
    """The folder of Roost's commands: the interpreter's own, or that of `pip install --user`."""
    folders = (sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"))
    found = (folder for folder in folders if os.path.exists(os.path.join(folder, "roost")))
    return next(found, os.path.dirname(sys.executable))


def bindings_path() -> list[str]:
    """The entries of PYTHONPATH that give any Python Roost's `htcondor2` and its kin.

    All but the first name no folder, so Python ignores them. They tell `_roost_bindings` where Roost's
    libraries are, and unlike a variable of their own they reach a job that inherits only PYTHONPATH.
    """
    shims = os.path.join(os.path.dirname(os.path.dirname(__file__)), "shims")
    libraries = (folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages")))
    return [shims, *(os.path.join(folder, "roost-libraries") for folder in libraries)]


def link_commands(folder: str) -> None:
    """Make a folder that can go first on PATH, since it holds Roost's commands and no `python` or `pip`."""
    os.mkdir(folder)
    for script in os.scandir(scripts_folder()):
        if script.name in ("roost", "htcondor") or script.name.startswith(("condor_", "classad_")):
            os.symlink(script.path, os.path.join(folder, script.name))
