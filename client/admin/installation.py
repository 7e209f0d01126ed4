"""Where this installation of Roost keeps its commands."""

import os
import sys
import sysconfig


def scripts_folder() -> str:
    """The folder of Roost's commands: the interpreter's own, or that of `pip install --user`."""
    folders = (sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"))
    found = (folder for folder in folders if os.path.exists(os.path.join(folder, "roost")))
    return next(found, os.path.dirname(sys.executable))


def link_commands(folder: str) -> None:
    """Make a folder that can go first on PATH, since it holds Roost's commands and no `python` or `pip`."""
    os.mkdir(folder)
    for script in os.scandir(scripts_folder()):
        if script.name == "roost" or script.name.startswith(("condor_", "classad_")):
            os.symlink(script.path, os.path.join(folder, script.name))
