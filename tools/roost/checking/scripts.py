"""The files that a shell, Python or R script names, found by reading it and never by running it.

What is unclear is left out: a word with an unknown variable, or a relative path after the script has changed
its folder or unpacked an archive.
"""

import ast
import os
import re
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

SCRIPT_DIR = "\x01"
"""Stands in a path for the folder of the script that names it."""
MAX_PATH_CHARS = 4096
MAX_NAMES_FOLLOWED = 3
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")

_SCRIPT_DIR = re.compile(r"""(?:\$\(|`)dirname\s+"?\$(?:0|\{0\}|\{?BASH_SOURCE(?:\[0\])?\}?)"?[)`]""")
_ABSOLUTE_SCRIPT_DIR = re.compile(rf"""\$\(\s*cd\s+"?{SCRIPT_DIR}"?\s*(?:&&|;)\s*pwd\s*\)""")
_HERE_DOCUMENT = re.compile(r"""(?ms)<<-?\s*['"\\]?(\w+)['"]?([^\n]*)\n.*?^\s*\1$""")
_SHELL_TOKEN = re.compile(
    r"""(?P<ignored>#.*|\\\n)|(?P<redirect>\d?>>?&?|&>>?|<+)|(?P<end>[;&|()\n])"""
    r"""|(?P<word>(?:"(?:\\[\s\S]|[^"\\])*"|'[^']*'|\\.|[^\s;&|()<>"'\\])+)"""
)
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\d|[A-Za-z_]\w*))")
_OUTPUT_OPTION = re.compile(
    r"(?i)-o|of|-{0,2}(?:out|output|save|log|dest|results?)(?:[-_]?(?:file|dir|path|to))?"
)
_PREFIXES = ("if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "exec", "export", "env")
_PRINTS = ("echo", "printf", "basename", "dirname", "for", "case", "sleep", "exit", "module", "conda")
_PREPARES = ("mkdir", "rm", "[", "[[", "test")
_WRITES = ("touch", "tee")
_COPIES = ("cp", "mv", "ln")
_CHANGES_FILES = (
    *("cd", "pushd", "tar", "unzip", "gunzip", "gzip", "bunzip2", "unxz", "xz", "make"),
    *("git", "curl", "wget", "stashcp", "pelican", "xrdcp", "rsync", "scp"),
)
_PYTHON_READS = ("load", "loadtxt", "genfromtxt", "imread", "listdir")
_PYTHON_WRITES = ("save", "savez", "savetxt", "savefig", "imwrite", "write_text", "write_bytes")
_OWN_FILE = re.compile(r"(\w+\.)*((Path|abspath|realpath)\(__file__\)(\.(resolve|absolute)\(\))?|__file__)")
_R_READ = re.compile(r"""^[^#]*?\b(?:source|load|readRDS|readLines|read[._]\w+)\(\s*["']([^"']+)["']""")


class Use(Enum):
    """What a script does with a path."""

    READ = auto()
    IMPORT = auto()
    """A Python module, as a path without `.py`."""
    WRITE = auto()
    PREPARE = auto()
    """It makes or removes the path, or tests whether it is there, and so can do without it."""
    PRINT = auto()
    UNKNOWN = auto()


class Word(NamedTuple):
    """A word as the job gets it, and as it would be written in the submit file, with its macros."""

    text: str
    written: str


class Mention(NamedTuple):
    """A path in a script. `line` is 0 in the job's own command."""

    path: Word
    use: Use
    line: int
    arguments: Sequence[Word] = ()
    """The words after it, which it gets if it is itself a script."""


def interpreter_of(text: str) -> str:
    """The program that a #! line names. One that `env` looks for has no folder."""
    words = text.partition("\n")[0][2:].split() if text.startswith("#!") else []
    if words and words[0].endswith("/env"):
        return next((word for word in words[1:] if not word.startswith("-") and "=" not in word), "")
    return words[0] if words else ""


def script_mentions(name: str, text: str, arguments: Sequence[Word]) -> list[Mention]:
    """The paths in a script. Empty if it is in another language, or cannot be parsed."""
    language = os.path.basename(interpreter_of(text)) or name.rpartition(".")[2].lower()
    if language in SHELLS:
        return list(shell_mentions(text, arguments))
    if language.startswith("py"):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _python_mentions(ast.parse(text), arguments)
    if language in ("r", "Rscript") and not re.search(r"\b(setwd|untar|unzip|file\.exists)\(", text):
        found = ((number, _R_READ.match(line)) for number, line in enumerate(text.splitlines(), 1))
        return [Mention(_plain(call[1]), Use.READ, number) for number, call in found if call]
    return []


def command_mentions(words: Sequence[Word], line: int) -> Iterator[Mention]:
    """The paths among a command's arguments. `words` begins with the program."""
    program = os.path.basename(words[0].text)
    for index, word in enumerate(words[1:], 1):
        option = words[index - 1].text
        if "=" in word.text:
            option, _, text = word.text.partition("=")
            word = Word(text, word.written.partition("=")[2] or text)
        is_destination = (program in _COPIES and index == len(words) - 1) or (
            program == "tar" and index == 2 and re.fullmatch(r"-?[a-z]*c[a-z]*f", option)
        )
        if program in _PRINTS:
            use = Use.PRINT
        elif program in _PREPARES:
            use = Use.PREPARE
        elif program in _WRITES or is_destination or _OUTPUT_OPTION.fullmatch(option):
            use = Use.WRITE
        else:
            use = Use.READ
        if not word.text.startswith("-"):
            yield Mention(word, use, line, words[index + 1 :])


def shell_mentions(text: str, arguments: Sequence[Word]) -> Iterator[Mention]:
    has_shift = re.search(r"\bshift\b|\bset --", text)
    variables = {} if has_shift else {str(number): word for number, word in enumerate(arguments, 1)}
    variables |= {"HOME": _plain(os.path.expanduser("~")), "PWD": _plain(".")}
    is_folder_known = True
    for line, tokens, redirects in _shell_commands(text):
        words = [_expanded(token, variables) for token in tokens]
        found = [Mention(_expanded(path, variables), use, line) for use, path in redirects]
        while words and (words[0].text in _PREFIXES or re.match(r"\w+=", words[0].text)):
            word = words.pop(0)
            name, equals, value = word.text.partition("=")
            if equals:
                variables[name] = Word(value, word.written.partition("=")[2])
                paths = (path for path in value.split(":") if name.endswith("PATH") and path.startswith("/"))
                found += (Mention(_plain(path), Use.READ, line) for path in paths)
        if words:
            if "/" in words[0].text:
                found.append(Mention(words[0], Use.READ, line, words[1:]))
            found += command_mentions(words, line)
        yield from found if is_folder_known else map(_in_unknown_folder, found)
        if words and os.path.basename(words[0].text) in _CHANGES_FILES:
            is_folder_known = False
            variables.pop("HOME", None)  # An installer writes there.


def _plain(text: str) -> Word:
    return Word(text, text)


def _in_unknown_folder(mention: Mention) -> Mention:
    """A relative path then tells nothing, except that a path which is written is not an input."""
    if mention.path.text.startswith("/"):
        return mention
    return mention._replace(use=Use.PREPARE if mention.use is Use.WRITE else Use.UNKNOWN)


def _shell_commands(text: str) -> Iterator[tuple[int, list[str], list[tuple[Use, str]]]]:
    """Each simple command's line, its words with their quotes, and its redirections."""
    text = _ABSOLUTE_SCRIPT_DIR.sub(SCRIPT_DIR, _SCRIPT_DIR.sub(SCRIPT_DIR, text))
    text = _HERE_DOCUMENT.sub(lambda found: found[2] + "\n" * found[0].count("\n"), text)
    line, counted_to, redirect = 1, 0, ""
    words: list[str] = []
    redirects: list[tuple[Use, str]] = []
    for token in _SHELL_TOKEN.finditer(text + "\n"):
        if not words:
            line, counted_to = line + text.count("\n", counted_to, token.start()), token.start()
        if token.lastgroup == "end":
            yield line, words, redirects
            words, redirects, redirect = [], [], ""
        elif token.lastgroup == "redirect":
            redirect = token[0]
        elif token.lastgroup == "word" and redirect:
            redirects.append(
                (Use.WRITE if ">" in redirect else Use.READ if redirect == "<" else Use.PRINT, token[0])
            )
            redirect = ""
        elif token.lastgroup == "word":
            words.append(token[0])


def _expanded(token: str, variables: dict[str, Word]) -> Word:
    """A word without its quotes. A variable that is not known stays as it is."""
    text = "".join(shlex.split(f"$HOME{token[1:]}" if token.startswith("~/") else token))
    if token.startswith("'"):
        return _plain(text)

    def value(found: re.Match[str]) -> Word:
        return variables.get(found[1] or found[2], _plain(found[0]))

    return Word(
        _VARIABLE.sub(lambda found: value(found).text, text)[:MAX_PATH_CHARS],
        _VARIABLE.sub(lambda found: value(found).written, text)[:MAX_PATH_CHARS],
    )


def _python_mentions(tree: ast.Module, arguments: Sequence[Word]) -> list[Mention]:
    nodes = list(ast.walk(tree))
    tries = (node for node in nodes if isinstance(node, ast.Try) and node.handlers)
    optional = {inner for node in tries for statement in node.body for inner in ast.walk(statement)}
    assigned: dict[str, list[ast.expr]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            assigned.setdefault(node.targets[0].id, []).append(node.value)

    def path_of(node: ast.expr, follow: int = MAX_NAMES_FOLLOWED) -> Word | None:
        match node:
            case ast.Constant(str(text)):
                return _plain(text)
            case ast.Attribute(inner, "parent") | ast.Call(ast.Attribute(attr="dirname"), [inner]):
                return _plain(SCRIPT_DIR) if _OWN_FILE.fullmatch(ast.unparse(inner)) else None
            case ast.BinOp(left, ast.Div(), right) | ast.Call(
                ast.Attribute(ast.Attribute(attr="path"), "join"), [left, right]
            ):
                folder, name = path_of(left, follow), path_of(right, follow)
                return Word(*map(os.path.join, folder, name)) if folder and name else None
            case ast.Subscript(ast.Attribute(attr="argv") | ast.Name("argv"), ast.Constant(int(number))):
                return arguments[number - 1] if 0 < number <= len(arguments) else None
            case ast.Call(ast.Name("Path") | ast.Attribute(attr="Path"), [inner]):
                return path_of(inner, follow)
            case ast.Name(name) if follow and len(assigned.get(name, ())) == 1:
                return path_of(assigned[name][0], follow - 1)
        return None

    found, is_folder_known = [], True
    for node in nodes:
        match node:
            case ast.Import(names) if node not in optional:
                found += [_import(alias.name, node.lineno) for alias in names]
            case ast.ImportFrom(str(module), level=0) if node not in optional:
                found.append(_import(module, node.lineno))
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name) as function):
                is_folder_known &= name not in ("chdir", "extractall", "unpack_archive")
                owner = path_of(function.value) if isinstance(function, ast.Attribute) else None
                path = owner or (path_of(node.args[0]) if node.args else None)
                if path and (use := _python_use(name, node, node.args if owner else node.args[1:])):
                    found.append(Mention(path, Use.PREPARE if node in optional else use, node.lineno))
    return found if is_folder_known else list(map(_in_unknown_folder, found))


def _import(module: str, line: int) -> Mention:
    path = f"{SCRIPT_DIR}/{module.partition('.')[0]}"
    return Mention(_plain(path), Use.IMPORT, line)


def _python_use(function: str, call: ast.Call, after_path: list[ast.expr]) -> Use | None:
    if function == "open":
        match [*after_path[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]:
            case []:
                return Use.READ
            case [ast.Constant(str(mode))]:
                return Use.READ if "r" in mode else Use.WRITE
    if function in ("exists", "isfile", "is_file", "isdir", "is_dir", "mkdir", "makedirs", "remove"):
        return Use.PREPARE
    if function in _PYTHON_WRITES or function in ("to_csv", "to_json", "to_parquet"):
        return Use.WRITE
    if function in _PYTHON_READS or function.startswith("read_"):
        return Use.READ
    return Use.PRINT if function == "print" else None
