"""The DAG file parser: it reads files, includes and splices into one acyclic graph.

Commands may come in any order: those that name nodes wait until their file and its includes have been read.
Includes and splices go on an explicit stack, so deep nesting cannot overflow Python's.
"""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.config.macros import Lines, Location

from .dag_commands import DAG_COMMANDS
from .graph import Dag, DagNode, Edge, Inline, NodeType
from .line import SYNTAX, DagError, DagLine, quoted
from .node_commands import NODE_COMMANDS
from .scope import Scope

MAX_NODES = 1_000_000
MAX_LINK_ENDS = 20_000_000
MAX_FILES = 100_000
MAX_TOTAL_CHARS = 256 * 2**20
MAX_NAMES_SHOWN = 12

_DEFERRED = frozenset({*NODE_COMMANDS, "CATEGORY", "MAXJOBS", "PARENT", "WEAK"})
_NODE_TYPES = {kind.value: kind for kind in NodeType if kind is not NodeType.ORDINARY}
_UNSUPPORTED = ("CONNECT", "PIN_IN", "PIN_OUT")
# By the command that names a file: the checker's words if the file cannot be read, and if it is open already.
_FILE_REASONS = {
    "": ("Failed to open DAG {name}", ""),
    "INCLUDE": ("Failed to read include file", "Recursive file inclusion detected"),
    "SPLICE": ("Failed to read splice {name}", "Recursive splicing detected"),
}


class _Source(NamedTuple):
    """A file being read. Includes share their includer's `scope` and `deferred`."""

    lines: Lines
    real_path: str
    scope: Scope
    deferred: list[DagLine]


def read_dag(paths: Sequence[str], use_dag_dir: bool = False, folder: str = "") -> Dag:
    """The DAG of these files, as run from `folder`. Raises UserError, with file and line.

    With several files, the nodes of the first are named 0.NAME, those of the next 1.NAME, and so on.
    """
    dag = parse_dag(paths, use_dag_dir, folder, _raise)
    if cycle := dag.find_cycle():
        raise _cycle_error(cycle, dag.edges)
    if not dag.nodes:
        dag.warnings.append(f"{paths[0]} has no nodes.")
    return dag


def parse_dag(
    paths: Sequence[str], use_dag_dir: bool, folder: str, on_error: Callable[[DagError], None]
) -> Dag:
    """What the files' valid lines describe, cycles included. Each other line is given to `on_error`.

    Raises UserError for a DAG that is too large to read on.
    """
    reader = _Reader(on_error)
    for number, name in enumerate(paths):
        prefix, path = f"{number}." if len(paths) > 1 else "", os.path.join(folder, name)
        scope = Scope(reader.dag, prefix, os.path.dirname(path) if use_dag_dir else folder, False, on_error)
        reader.dag.file_names[path] = name
        reader.read(path, scope)
    return reader.dag


def _raise(error: DagError) -> None:
    raise error from None


class _Reader:
    def __init__(self, on_error: Callable[[DagError], None]) -> None:
        self.dag = Dag()
        self._on_error = on_error
        self._stack: list[_Source] = []
        self._open_paths: set[str] = set()
        self._files = self._chars = self._edge_ends = 0

    def read(self, path: str, scope: Scope) -> None:
        try:
            self._open(path, scope, [], None, os.path.basename(path))
        except DagError as error:
            self._on_error(error)
        while self._stack:
            source = self._stack[-1]
            if (text := next(source.lines, None)) is None:
                self._close()
            elif (line := DagLine(text, source.lines.where)).keyword in _DEFERRED:
                source.deferred.append(line)
            else:
                try:
                    self._declare(line, source)
                    line.end()
                except DagError as error:
                    self._on_error(error)

    def _open(
        self, path: str, scope: Scope, deferred: list[DagLine], named_by: DagLine | None, name: str
    ) -> None:
        where, keyword = (named_by.where, named_by.keyword) if named_by else (Location(path), "")
        unreadable, recursive = _FILE_REASONS[keyword]
        real_path = os.path.realpath(path)
        if real_path in self._open_paths:
            raise DagError(where, keyword, f"{path} includes or splices itself.", reason=recursive)
        try:
            text = read_text(path)
        except OSError as error:
            cause = (
                "Provided file path does not exist"
                if isinstance(error, FileNotFoundError)
                else error.strerror
            )
            raise DagError(
                where,
                keyword,
                f"cannot read the DAG file {path}: {error.strerror}.",
                reason=f"{unreadable.format(name=name)}: {cause}",
            ) from None
        self._files += 1
        self._chars += len(text)
        if self._files > MAX_FILES or self._chars > MAX_TOTAL_CHARS:
            raise UserError(
                f"{where}: the DAG takes in over {MAX_FILES:,} files or {MAX_TOTAL_CHARS:,} characters."
            )
        self._open_paths.add(real_path)
        self._stack.append(_Source(Lines(text, path), real_path, scope, deferred))

    def _close(self) -> None:
        _, real_path, scope, deferred = self._stack.pop()
        self._open_paths.remove(real_path)
        if self._stack and self._stack[-1].scope is scope:
            return
        for line in deferred:
            try:
                if line.keyword in ("PARENT", "WEAK"):
                    self._connect(scope.edge(line), line)
                else:
                    scope.apply(line)
            except DagError as error:
                self._on_error(error)
        scope.close()

    def _connect(self, edge: Edge, line: DagLine) -> None:
        self._edge_ends += len(edge.parents) + len(edge.children)
        if self._edge_ends > MAX_LINK_ENDS:
            raise UserError(f"{line.where}: the PARENT lines name over {MAX_LINK_ENDS:,} nodes in all.")
        if edge.parents and edge.children:
            self.dag.connect(edge)

    def _declare(self, line: DagLine, source: _Source) -> None:
        scope = source.scope
        match line.keyword:
            case "JOB" | "NODE" | "FINAL" | "SERVICE" | "PROVISIONER" | "SUBDAG":
                self._add_node(line, source)
            case "SUBMIT-DESCRIPTION":
                self._add_description(line, source)
            case "INCLUDE":
                file = line.path("the file")
                self._open(self._locate(scope, file), scope, source.deferred, line, file)
            case "SPLICE":
                name, file = scope.new_name(line), line.path("the DAG file")
                folder = os.path.join(scope.folder, line.path("the folder")) if line.option("DIR") else None
                splice = Scope(
                    self.dag, f"{scope.prefix}{name}+", folder or scope.folder, True, self._on_error
                )
                scope.members[name] = splice
                self.dag.splice_count += 1
                self._open(self._locate(splice, file), splice, [], line, name)
            case keyword if keyword not in DAG_COMMANDS:
                raise _unknown_command(line)
            case keyword if scope.is_splice:
                self.dag.warnings.append(f"{line.where}: {keyword} has no effect in a splice.")
                line.words()
            case keyword:
                DAG_COMMANDS[keyword](self.dag, line, scope.folder)

    def _locate(self, scope: Scope, file: str) -> str:
        path = os.path.join(scope.folder, file)
        self.dag.file_names[path] = file
        return path

    def _add_node(self, line: DagLine, source: _Source) -> None:
        scope = source.scope
        if is_subdag := line.keyword == "SUBDAG":
            line.choice("EXTERNAL")
        name = scope.new_name(line)
        node = DagNode(
            len(self.dag.nodes), scope.prefix + name, line.path("the file"), scope.folder, line.where
        )
        if is_subdag:
            node.is_subdag = True
        elif node.source.startswith(("{", "@=")):
            node.inline = _read_inline(node.source, line, source.lines)
        if line.keyword in _NODE_TYPES:
            self._set_node_type(node, line, scope)
        while option := line.option("DIR", "NOOP", "DONE"):
            if option == "DIR":
                node.folder = os.path.join(scope.folder, line.path("the folder"))
            elif option == "NOOP":
                node.noop = True
            elif node.node_type is NodeType.ORDINARY:
                node.done = True
            else:
                raise line.malformed(f"a {line.keyword} node cannot be DONE.")
        if len(self.dag.nodes) == MAX_NODES:
            raise UserError(
                f"{line.where}: the DAG has over {MAX_NODES:,} nodes.", hint="Split it with SUBDAG EXTERNAL."
            )
        if earlier := self.dag.nodes.get(node.name):
            raise line.error(f"{node.name} is already the name of the node at {earlier.where}.")
        scope.members[name] = self.dag.nodes[node.name] = node

    def _set_node_type(self, node: DagNode, line: DagLine, scope: Scope) -> None:
        node.node_type = _NODE_TYPES[line.keyword]
        if node.node_type is NodeType.SERVICE:
            return
        is_final = node.node_type is NodeType.FINAL
        if is_final and scope.is_splice:
            raise line.error(
                "a splice cannot have a FINAL node.",
                "Make it a SUBDAG EXTERNAL.",
                "Spliced DAGs can not contain a final node",
            )
        if earlier := self.dag.final if is_final else self.dag.provisioner:
            raise line.error(
                f"a DAG has one {line.keyword} node, and there is one at {earlier.where}.",
                reason=f"{line.keyword.title()} node is already defined in the DAG",
            )
        if is_final:
            self.dag.final = node
        else:
            self.dag.provisioner = node

    def _add_description(self, line: DagLine, source: _Source) -> None:
        name = line.word("the description's name")
        description = _read_inline(line.word("{"), line, source.lines)
        first = source.scope.descriptions.setdefault(name, description)
        if first is description:
            self.dag.descriptions.append(description)
        else:
            self.dag.warnings.append(
                f"{line.where}: this is ignored: the description at {first.where} is {name}."
            )


def _read_inline(opening: str, line: DagLine, lines: Lines) -> Inline:
    """Consume an inline submit description. The text after its closing word is appended to `line`."""
    if opening != "{" and not (opening.startswith("@=") and opening[2:]):
        raise line.malformed("a description opens with { or @=TAG, and its commands follow on later lines.")
    closing, body = "}" if opening == "{" else "@" + opening[2:], list[str]()
    for text in lines:
        first, *rest = text.split(None, 1)
        if first == closing:
            line.rest = " ".join([line.rest, *rest]).strip()
            if not any(command.split()[0].lower() == "queue" for command in body if command):
                body.append("queue")
            return Inline("\n".join(body), line.where)
        body += [""] * (lines.where.line - line.where.line - len(body) - 1)  # Keeps line numbers right.
        body.append(text)
    raise line.error(f"this description has no closing {closing}.")


def _unknown_command(line: DagLine) -> DagError:
    from roost.base.spelling import nearest

    word = line.keyword.upper()
    if word == "REJECT":
        return line.error(
            "REJECT marks this DAG as one that must not run.", reason="DAG marked with REJECT command"
        )
    if word in _UNSUPPORTED:
        return line.error(
            f"Roost does not support {word}.", "Name the nodes instead: PARENT A+last CHILD B+first"
        )
    if "=" in word or line.rest.startswith("="):
        hint = "This looks like a submit description, which is for condor_submit."
    else:
        hint = f"The nearest is {meant}." if (meant := nearest(word, SYNTAX)) else ""
    word = quoted(line.keyword)
    return line.error(f"{word} is not a DAG command.", hint, f"{word} is not a valid DAG command")


def _cycle_error(cycle: list[tuple[DagNode, Edge]], edges: list[Edge]) -> UserError:
    """The error for a cycle. It names the cycle's last PARENT line, as the one that closed it."""
    position = {edge: index for index, edge in enumerate(edges)}
    last = max(range(len(cycle)), key=lambda index: position[cycle[index][1]])
    names = [node.name for node, _ in (*cycle[last + 1 :], *cycle[: last + 1])]
    if len(names) > MAX_NAMES_SHOWN:
        names[MAX_NAMES_SHOWN // 2 : -MAX_NAMES_SHOWN // 2] = ["..."]
    return UserError(
        f"{cycle[last][1].where}: this line closes a cycle: {' -> '.join([*names, names[0]])}.",
        hint="Each of these nodes would wait for the one before it, so none could start.",
    )
