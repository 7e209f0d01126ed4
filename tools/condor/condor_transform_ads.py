"""condor_transform_ads: try transforms on ads in files. It needs no pool."""

import re
import sys
import time
from collections.abc import Iterator

from roost.base.errors import UserError
from roost.base.text import read_text, split_list
from roost.classads.formats import format_ads
from roost.config import Config, load
from roost.config.ad_dumps import read_dump
from roost.config.macros import Definition, Location, MacroTable, Reader
from roost.config.settings.policy import JOB_TRANSFORM
from roost.jobs.transforms.editor import Editor
from roost.jobs.transforms.transform import Transform

from ..common.entry import command, warn
from ..common.options import VERSION_FLAG, Flag, Options, ParsedFlag, Parser
from ..output.printers import style_of

PARSER = Parser(
    "condor_transform_ads [options] [NAME=VALUE]... [FILE]...\n"
    "Apply transforms, in the order given, to the ads in files. NAME=VALUE defines a macro for them.",
    Flag("r|ules", "FILE", "A file of transform commands, or of JOB_TRANSFORM_<name> settings"),
    Flag("jobt|ransforms", "NAMES", "Transforms of the configuration, or of an earlier -rules file"),
    Flag("i|n", "FILE", "Read ads from this file, or with - standard input; -in:json names the format"),
    Flag("o|ut", "FILE", "Write the ads to this file; -out:xml names the format"),
    Flag("l|ong", help="Write `Name = value` lines (the default)"),
    Flag("json", help="Write JSON"),
    Flag("x|ml", help="Write XML"),
    VERSION_FLAG,
    *map(Flag, ("verb|ose", "te|rse", "d|ebug")),
    Flag("jobr|oute convertoldroutes", refused="Roost has no job router."),
)


def run(arguments: list[str]) -> int:
    options, config = PARSER.parse(arguments), load(subsystem="TOOL")
    transforms = [Transform(definition, config) for definition in _definitions(options, config)]
    assignments = [word.split("=", 1) for word in options.words if "=" in word]
    inputs = [given for given in options if given.name == "in" or not (given.name or "=" in given.values[0])]
    if not (transforms and inputs):
        raise PARSER.error("condor_transform_ads needs -rules or -jobtransforms, and a file of ads.")
    ads = [ad for given in inputs for ad in read_dump(given.values[0], style_of(given))]
    for ad in ads:
        editor = Editor(ad, time.time(), config)
        for name, value in assignments:
            editor.define(name.strip(), value.strip(), Location("<arguments>"))
        for transform in transforms:
            transform.apply(editor)
        warn(editor.warnings)
    output = options.last("out") or ParsedFlag("out", ["-"])
    style = style_of(output._replace(suffix=output.suffix.partition(",")[0]))
    texts = format_ads(ads, style or (options.last("long", "json", "xml") or ParsedFlag("long", [])).name)
    if output.values == ["-"]:
        sys.stdout.writelines(texts)
    else:
        with open(output.values[0], "w", encoding="utf-8", errors="surrogateescape") as file:
            file.writelines(texts)
    return 0


def _definitions(options: Options, config: Config) -> Iterator[Definition]:
    declared = MacroTable()
    for given in options:
        if given.name == "jobtransforms":
            for name in (JOB_TRANSFORM.named(word).name for word in split_list(given.values[0])):
                if not (definition := declared.definitions.get(name.lower()) or config.definition(name)):
                    raise UserError(f"{name} is not defined.", hint="See condor_config_val -dump TRANSFORM.")
                yield definition
        elif given.name == "rules":
            text = read_text(path := given.values[0])
            if re.search(r"(?im)^[ \t]*TRANSFORM[ \t]+[^\s=]", text):
                raise UserError(
                    f"{path}: Roost does not support TRANSFORM with a count or items.",
                    hint="Run the command once for each item, with NAME=VALUE.",
                )
            if re.search(r"(?im)^[ \t]*JOB_TRANSFORM_\w+\s*@?=", text):
                for statement in Reader(declared).statements(text, path):
                    raise UserError(f"{statement.where}: this is not a setting: {statement.text}")
            else:
                yield Definition("rules", text, Location(path))


main = command(run)
