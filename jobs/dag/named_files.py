"""Which entries of its folder a DAG needs, when it is to run on another machine.

Scripts and later nodes decide much only as they run, so the files are found by reading and not by expanding:
an entry is needed if a word in the DAG's files leads into it. A macro in a word stands for any text.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from roost.base.errors import UserError
from roost.base.text import read_text

from .files import RunFiles
from .options import DagOptions
from .parser import read_dag

_WORD = re.compile(r"(?:\$\w*\([^()]*\)|[^\s,;=\"'()<>|&])+")
_QUOTED = re.compile(r"\"([^\"]+)\"|'([^']+)'|=\s*(.+)")
_MACRO = re.compile(r"\$\w*\([^()]*\)|\$\{?\w+\}?")
_READS_FILE = re.compile(r"(?im)^\s*(?:include\b[^:\n]*:|queue\b.*\bfrom\b)\s*(\S+)")


def needed_entries(paths: Sequence[str], options: DagOptions, folder: str) -> list[str]:
    """The names of files and folders in `folder`, an absolute path. Raises UserError."""
    if outside := [path for path in paths if os.path.isabs(path) or os.path.normpath(path).startswith("../")]:
        raise UserError(
            f"{outside[0]} must be named from the folder that is sent to the schedd.",
            hint="Go to the DAG's folder, and name it by a relative path.",
        )
    files = RunFiles(paths, options, folder)
    found = {
        os.path.join(folder, name) for name in (options.config, options.rescue_file, options.outfile_dir)
    }
    found.update(glob.glob(glob.escape(os.path.join(folder, paths[0])) + "*"), [files.save_point("")])
    found -= {files.description, files.output, files.error, files.dagman_log, files.lock}
    for path, base in dict.fromkeys(_texts(paths, options.use_dag_dir, folder, set())):
        found.update([path], _named_in(path, base, folder))
    tops = (os.path.relpath(path, folder).partition("/")[0] for path in found if os.path.exists(path))
    return sorted(set(tops) - {".", ".."})


def _texts(paths: Sequence[str], use_dag_dir: bool, folder: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Each file that describes the work, with a folder from which its names start."""
    dag = read_dag(paths, use_dag_dir, folder)
    seen.update(map(os.path.realpath, dag.file_names))
    bases = {folder, *(node.folder for node in dag.nodes.values())}
    yield from ((path, base) for path in dag.file_names for base in bases)
    for node in dag.nodes.values():
        yield from ((os.path.join(node.folder, each.words[0]), node.folder) for each in node.scripts.values())
        source = os.path.join(node.folder, node.source)
        if not node.is_subdag:
            yield source, node.folder
        elif os.path.isfile(source) and os.path.realpath(source) not in seen:
            yield from _texts([node.source], use_dag_dir, node.folder, seen)


def _named_in(path: str, base: str, folder: str, depth: int = 3) -> Iterator[str]:
    text = ""
    with suppress(OSError, UserError):  # A compiled script, or a file that an earlier node will write.
        text = re.sub(r"(?m)^\s*#.*", "", read_text(path))
    if f"{folder}/" in text and folder != "/":
        raise UserError(
            f"{path} names files by their full path, which the schedd's machine lacks.",
            hint=f"Leave out {folder}/.",
        )
    phrases = ("".join(groups).strip() for groups in _QUOTED.findall(text))
    for word in {*_WORD.findall(text), *phrases}:
        yield from _matches(os.path.normpath(word), base)
    for name in _READS_FILE.findall(text) if depth else ():
        yield from _named_in(os.path.join(base, name), base, folder, depth - 1)


def _matches(word: str, base: str) -> list[str]:
    """The paths that a word may lead into. Only its first part counts, since an output does not exist yet."""
    ups, first = re.findall(r"^((?:\.\./)*)([^/]*)", _MACRO.sub("*", word))[0]
    if not re.search(r"[^\W_]", first):  # A macro alone would match everything.
        return []
    return [os.path.normpath(os.path.join(base, name)) for name in glob.glob(ups + first, root_dir=base)]
