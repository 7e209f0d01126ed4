"""condor_chirp: from inside a job, use its ad, its log and the files where it was submitted."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal, NamedTuple, cast

from roost.base.errors import UserError
from roost.jobs import chirp
from roost.jobs.chirp import CHUNK_BYTES, Code, Rights

from ..common.entry import command
from ..common.options import Flag, Options, Parser, integer

_STATFS_FIELDS = [f"f_{name}" for name in ["type", "bsize", "blocks", "bfree", "bavail", "files", "ffree"]]
_ACCESS_MODES = {"f": os.F_OK, "r": os.R_OK, "w": os.W_OK, "x": os.X_OK}
_ADVICE = {
    Rights.FILES: "The job needs want_io_proxy = true, and its owner the right to the file.",
    Rights.UPDATES: "The job needs want_io_proxy = true, and can change only what condor_qedit could.",
    Rights.DELAYED: "The name must match CHIRP_DELAYED_UPDATE_PREFIX, which by default is Chirp*.",
}


class _Client:
    def __init__(self, stream: BinaryIO, options: Options) -> None:
        self.stream = stream
        self.options = options

    def send(self, *words: object) -> None:
        if len(line := chirp.join_words([os.fsencode(str(word)) for word in words])) > chirp.MAX_LINE_BYTES:
            raise UserError(f"A request may have at most {chirp.MAX_LINE_BYTES} bytes.")
        self.stream.write(line)

    def result(self, request: str) -> int:
        self.stream.flush()
        if (number := int(self.stream.readline() or Code.OFFLINE)) < 0:
            hint = _ADVICE[chirp.right_for(request)] if number == Code.NOT_AUTHORIZED else ""
            raise UserError(f"{request} failed: {Code(number).name.lower().replace('_', ' ')}.", hint=hint)
        return number

    def ask(self, request: str, *words: object) -> int:
        self.send(request, *words)
        return self.result(request)

    def open(self, path: str, letters: str) -> int:
        descriptor = self.ask("open", path, letters, _octal(self.options.value("perm") or "777"))
        self.stream.readline()
        return descriptor

    def copy_out(self, length: int, target: BinaryIO) -> None:
        while length:
            if not (data := self.stream.read(min(length, CHUNK_BYTES))):
                raise UserError("The connection ended before all the data came.")
            target.write(data)
            length -= len(data)

    def placed(self, verb: str, descriptor: int, length: int) -> tuple[object, ...]:
        """A request to read or write, with -offset and -stride."""
        stride = [integer(text, "-stride") for text in self.options.values("stride")]
        return (
            ("s" if stride else "p") + verb,
            descriptor,
            length,
            self.options.integer("offset") or 0,
            *stride,
        )


def _fetch(client: _Client, remote: str, local: str) -> None:
    length = client.ask("getfile", remote)
    with _local_file(local, "wb") as target:
        client.copy_out(length, target)


def _put(client: _Client, local: str, remote: str) -> None:
    with _local_file(local, "rb") as source:
        descriptor = client.open(remote, "w" + (client.options.value("mode") or "ct"))
        while data := source.read(CHUNK_BYTES):
            client.send("write", descriptor, len(data))
            client.stream.write(data)
            client.result("write")
    client.ask("fsync", descriptor)


def _read(client: _Client, remote: str, length: str) -> None:
    client.send(*client.placed("read", client.open(remote, "r"), integer(length, "LENGTH")))
    client.copy_out(client.result("read"), sys.stdout.buffer)


def _write(client: _Client, remote: str, local: str, length: str = "-1") -> None:
    with _local_file(local, "rb") as source:
        data = source.read(max(integer(length, "LENGTH"), -1))
    client.send(*client.placed("write", descriptor := client.open(remote, "w"), len(data)))
    client.stream.write(data)
    client.result("write")
    client.ask("fsync", descriptor)


def _print_text(client: _Client, *words: object) -> None:
    client.send(*words)
    text = client.stream.read(client.result(str(words[0])))
    sys.stdout.buffer.write(text.removesuffix(b"\n") + b"\n")


def _print_fields(client: _Client, request: str, path: str, names: list[str]) -> None:
    client.ask(request, path)
    for name, value in zip(names, map(int, client.stream.readline().split()), strict=True):
        print(f"{name}: {time.ctime(value) if name.endswith('time') else value}")


def _access(client: _Client, path: str, letters: str) -> None:
    if not set(letters) <= _ACCESS_MODES.keys():
        raise UserError(f"{letters} is not a mode.", expected="letters of r, w, x and f")
    client.ask("access", path, sum(_ACCESS_MODES[letter] for letter in set(letters)))


class _Command(NamedTuple):
    usage: str
    action: Callable[..., object]
    """It takes the client, and then the words of `usage`."""


def _plain(request: str) -> Callable[..., object]:
    return lambda client, *words: client.ask(request, *words)


def _printed(request: str, *more: object) -> Callable[..., object]:
    return lambda client, *words: _print_text(client, request, *words, *more)


_COMMANDS = {
    "get_job_attr": _Command("NAME", _printed("get_job_attr")),
    "set_job_attr": _Command("NAME VALUE", _plain("set_job_attr")),
    "get_job_attr_delayed": _Command("NAME", _printed("get_job_attr_delayed")),
    "set_job_attr_delayed": _Command("NAME VALUE", _plain("set_job_attr_delayed")),
    "ulog": _Command("TEXT", _plain("ulog")),
    "fetch": _Command("REMOTE LOCAL", _fetch),
    "put": _Command("LOCAL REMOTE", _put),
    "read": _Command("REMOTE LENGTH", _read),
    "write": _Command("REMOTE LOCAL [LENGTH]", _write),
    "remove": _Command("REMOTE", _plain("unlink")),
    "rmdir": _Command(
        "REMOTE", lambda client, path: client.ask("rmall" if "r" in client.options else "rmdir", path)
    ),
    "getdir": _Command(
        "REMOTE",
        lambda client, path: _print_text(client, "getlongdir" if "l" in client.options else "getdir", path),
    ),
    "link": _Command(
        "OLD NEW",
        lambda client, *paths: client.ask("symlink" if "s" in client.options else "link", *paths),
    ),
    "readlink": _Command("REMOTE", _printed("readlink", chirp.MAX_LINE_BYTES)),
    "stat": _Command("REMOTE", lambda client, path: _print_fields(client, "stat", path, chirp.STAT_FIELDS)),
    "lstat": _Command("REMOTE", lambda client, path: _print_fields(client, "lstat", path, chirp.STAT_FIELDS)),
    "statfs": _Command("REMOTE", lambda client, path: _print_fields(client, "statfs", path, _STATFS_FIELDS)),
    "access": _Command("REMOTE MODE", _access),
    "chmod": _Command("REMOTE OCTAL", lambda client, path, mode: client.ask("chmod", path, _octal(mode))),
    "chown": _Command("REMOTE UID GID", _plain("chown")),
    "lchown": _Command("REMOTE UID GID", _plain("lchown")),
    "truncate": _Command("REMOTE LENGTH", _plain("truncate")),
    "utime": _Command("REMOTE ATIME MTIME", _plain("utime")),
    "whoami": _Command("", _printed("whoami", chirp.MAX_LINE_BYTES)),
    "whoareyou": _Command("HOST", _printed("whoareyou", chirp.MAX_LINE_BYTES)),
}

PARSER = Parser(
    "condor_chirp COMMAND [options] ARGUMENT...\n"
    "From inside a job, use its ad, its log and the files where it was submitted.\n"
    "A LOCAL of - is stdin or stdout.\n\n"
    + "\n".join(f"  {name} {usage}".rstrip() for name, (usage, _) in _COMMANDS.items()),
    Flag("mode", "LETTERS", "For put: create, truncate, append, x to refuse an existing file (default ct)"),
    Flag("perm", "OCTAL", "For put: a new file's permissions"),
    Flag("offset", "N", "For read and write: where to start"),
    Flag("stride", "LENGTH SKIP", "For read and write: LENGTH bytes of every SKIP"),
    Flag("r", help="For rmdir: remove the contents too"),
    Flag("l", help="For getdir: follow each name with its status"),
    Flag("s", help="For link: make a symbolic link"),
    dashed_words=True,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    name, *words = options.words or [""]
    if name not in _COMMANDS:
        raise PARSER.error(f"{name} is not a command." if name else "No command was given.")
    usage, action = _COMMANDS[name]
    if not len(usage.split()) - usage.count("[") <= len(words) <= len(usage.split()):
        raise PARSER.error(f"{name} takes {usage or 'no arguments'}.")
    try:
        with open(os.environ.get(chirp.CONFIG_VARIABLE, chirp.CONFIG_FILE)) as file:
            host, port, cookie = file.read().split()
            address = host, int(port)
    except (FileNotFoundError, ValueError):
        raise UserError(
            f"There is no valid {chirp.CONFIG_FILE} here.",
            hint="condor_chirp works only inside a job on a node that allows it (ENABLE_CHIRP).",
        ) from None
    with socket.create_connection(address) as connection, connection.makefile("rwb") as stream:
        client = _Client(cast(BinaryIO, stream), options)
        client.ask("cookie", cookie)
        action(client, *words)
    return 0


@contextmanager
def _local_file(path: str, mode: Literal["rb", "wb"]) -> Iterator[BinaryIO]:
    if path == "-":
        yield (sys.stdin if mode == "rb" else sys.stdout).buffer
    else:
        with open(path, mode) as file:
            yield file


def _octal(text: str) -> int:
    try:
        return int(text, 8)
    except ValueError:
        raise UserError(f"{text} is not an octal mode.", expected="such as 644") from None


main = command(run)
