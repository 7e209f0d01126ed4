"""condor_config_val: what a configuration says, and where it says so."""

import re
import sys
from collections.abc import Iterator

from roost.base.errors import UserError
from roost.classads import UNDEFINED, unparse
from roost.config import Config, load
from roost.config.literals import evaluate
from roost.config.macros import Definition, Location
from roost.config.values import DEFAULT

from ..common.entry import command, warn
from ..common.options import VERSION_FLAG, Flag, Options, Parser

_DAEMONS = {
    name.replace("|", ""): name for name in ("ma|ster", "sc|hedd", "st|artd", "col|lector", "ne|gotiator")
}
_EDIT_INSTEAD = "Edit the pool's configuration files, then run condor_reconfig."
_LOCAL_ONLY = "Select a pool with CONDOR_CONFIG or -root-config."

PARSER = Parser(
    "condor_config_val [options] NAME...\n       condor_config_val use CATEGORY[:TEMPLATE]",
    Flag("d|ump", help="Print every setting whose name matches one of the patterns NAME"),
    Flag("sum|mary", help="Print what files and the environment set, file by file"),
    Flag("v|erbose", help="Also print where each value is set, and its unexpanded form"),
    Flag("raw", help="Do not expand macros"),
    Flag("ex|panded", help="Expand macros, also with -dump"),
    Flag("ev|aluate", help="Evaluate each value as a ClassAd expression"),
    Flag("def|ault", help="Print the value that a setting has until it is set"),
    Flag("mac|ro", help="Take each NAME as a text to expand"),
    Flag("co|nfig", help="List the files that were read"),
    Flag("wr|iteconfig", "FILE", "Write the summary to FILE, or with - to standard output"),
    Flag("sub|system", "NAME", "Read as this daemon does; the default is TOOL"),
    Flag("lo|cal-name", "NAME", "Read as the daemon with this local name does"),
    *(Flag(spelling, help=f"The same as -subsystem {name.upper()}") for name, spelling in _DAEMONS.items()),
    Flag("n|ame", "HOST", "With -startd or -master, read as this node does"),
    Flag("root|-config", "FILE", "Read FILE in place of CONDOR_CONFIG"),
    VERSION_FLAG,
    Flag("deb|ug"),
    Flag("mix|edcase"),
    *(Flag(name, refused=_EDIT_INSTEAD) for name in ("set", "unset", "rset", "runset")),
    *(Flag(name, refused=_LOCAL_ONLY) for name in ("pool", "addr|ess")),
    *(Flag(name, refused="Try -summary.") for name in ("used", "unused")),
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    names = options.words
    if len(names) > 1 and names[0].lower() == "use":
        return _print_templates("".join(names[1:]))
    config = _load(options)
    warn(config.warnings)
    if "config" in options:
        print("Configuration source:", file=sys.stderr)
        print(*(f"\t{source}" for source in config.sources), sep="\n")
    if "dump" in options:
        print(*_dump(config, names, options), sep="\n")
    elif "summary" in options or "writeconfig" in options:
        _write("\n".join(_summary(config)), options.value("writeconfig") or "-")
    elif "macro" in options:
        print(*map(config.expand, names), sep="\n")
    elif names:
        missing = [name for name in names if not _print_value(config, name, options)]
        return 1 if missing else 0
    elif "config" not in options:
        raise PARSER.error("Name a setting, or give -dump for all.")
    return 0


def _load(options: Options) -> Config:
    daemon = options.last(*_DAEMONS)
    subsystem = options.value("subsystem") or (daemon.name if daemon else "TOOL")
    path, local_name = options.value("root-config"), options.value("local-name")
    config = load(path, subsystem, local_name)
    name = options.value("name")
    if name is None or subsystem.lower() not in ("startd", "master", "tool"):
        return config
    from roost.config.node_files import nodes_of

    for node in nodes_of(config):
        if node.host.lower() == name.rpartition("@")[2].lower():
            return load(path, subsystem, local_name, node)
    raise UserError(f"This machine has no node named {name}.", hint="For a list: roost node list")


def _print_value(config: Config, name: str, options: Options) -> bool:
    """Print a setting, and return whether it has a value."""
    found = None if "default" in options else config.definition(name)
    definition = found or Definition(name.upper(), config.default(name.lower()) or "", DEFAULT)
    value = definition.value if "raw" in options else _expanded(config, definition, options)
    if not value:
        print(f"Not defined: {definition.name}", file=sys.stderr)
    elif "verbose" in options:
        print(_assignment(definition.name, value))
    else:
        print(value)
    if "verbose" in options:
        if found or definition.value:
            print(f" # at: {_place(definition.where)}")
            print(f" # raw: {definition.name} = " + definition.value.replace("\n", "\n #   "))
        print()
    return bool(value)


def _expanded(config: Config, definition: Definition, options: Options) -> str:
    value = config.expand_definition(definition)
    if "evaluate" not in options:
        return value
    result = evaluate(value)
    return value if result is None or result is UNDEFINED else unparse(result)


def _dump(config: Config, patterns: list[str], options: Options) -> Iterator[str]:
    yield f"# Configuration from machine: {config.text('FULL_HOSTNAME')}\n"
    definitions = sorted(_with_defaults(config).items())
    for pattern in patterns or [""]:
        try:
            matches = re.compile(pattern, re.IGNORECASE).search
        except re.error as error:
            raise UserError(f"{pattern} is not a regular expression: {error}.") from None
        if pattern:
            yield f"# Parameters with names that match {pattern}:"
        for definition in (definition for name, definition in definitions if matches(name)):
            expand = options.last("expanded", "evaluate")
            yield _assignment(
                definition.name, _expanded(config, definition, options) if expand else definition.value
            )
            if "verbose" in options:
                yield f" # at: {_place(definition.where)}"
                yield " # expanded: " + config.expand_definition(definition).replace("\n", "\n #   ")
    if "verbose" not in options:
        yield "# Contributing configuration file(s):"
        yield from (f"#\t{source}" for source in config.sources)


def _with_defaults(config: Config) -> dict[str, Definition]:
    from roost.config.predefined import PREDEFINED
    from roost.config.settings import every_setting

    names = [*map(str.upper, PREDEFINED), *(row.name for row in every_setting() if "<" not in row.name)]
    defaults = {name.lower(): Definition(name, config.default(name.lower()) or "", DEFAULT) for name in names}
    return defaults | config.definitions


def _summary(config: Config) -> Iterator[str]:
    by_source: dict[str, list[Definition]] = {source: [] for source in config.sources}
    for definition in config.definitions.values():
        by_source.setdefault(definition.where.path, []).append(definition)
    for source, definitions in by_source.items():
        if definitions:
            yield f"\n#\n# from {source}\n#"
            yield from (_assignment(name, value) for name, value, _ in definitions)


def _write(text: str, path: str) -> None:
    if path == "-":
        print(text)
        return
    with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
        print(text, file=file)


def _assignment(name: str, value: str) -> str:
    if "\n" not in value:
        return f"{name} = {value}"
    return "\n".join([f"{name} @=end", *(f"   {line}" for line in value.split("\n")), "@end"])


def _place(where: Location) -> str:
    return f"{where.path}, line {where.line}" if where.line else where.path


def _print_templates(title: str) -> int:
    from roost.config.templates import catalogue, exists

    if not exists(title):
        print(f"Not defined: use {title.upper()}", file=sys.stderr)
        return 1
    category, _, name = title.lower().partition(":")
    templates = catalogue()[category]
    if name:
        print(f"use {category.upper()}:{templates[name].name} is\n{templates[name].text}")
    else:
        print(f"use {category.upper()} accepts", *(entry.name for entry in templates.values()), sep="\n  ")
    return 0


main = command(run)
