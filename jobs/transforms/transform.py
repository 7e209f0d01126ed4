"""One JOB_TRANSFORM: checked when it is read, and run for each job by the reader of configuration files.

A line that has no macro is known to be good before any job meets it. One that only goes wrong with some job's
values is skipped for that job, as in HTCondor, and the submitter is warned.
"""

import re
from collections.abc import Iterator

from roost.base.errors import UserError
from roost.classads import Expr, ParseError, is_true, nodes, parse
from roost.classads.rewrite import with_references
from roost.config import Config
from roost.config.macros import Definition, Lines, Location, MacroError, Reader

from .editor import EVALUATED, Editor
from .steps import TransformStep, expression, read_step, split_keyword

_SHARED_SYNTAX = re.compile(r"(?i)(if|elif|else|endif)\b|[^\s=:]+\s*@?=|(error|warning)\s*:")
_MACRO = re.compile(r"(?<!\$)\$\w*\(")
_EVALUATING_MACRO = re.compile(r"(\$(?:INT|REAL|STRING|EVAL)\()(?i:MY)\.(?=\w+[,)])")
_OLD_PREFIXES = {"copy_": "COPY", "delete_": "DELETE", "set_": "SET", "eval_set_": "EVALSET"}


class Transform:
    def __init__(self, definition: Definition, config: Config) -> None:
        self._place = f"{definition.where}: {definition.name}"
        self._requirements = ""
        self._steps: list[TransformStep] = []
        self._is_plain = True
        text = definition.value
        if text.lstrip().startswith("["):
            text = _from_ad(config.expand_definition(definition), definition)
        self._text = _EVALUATING_MACRO.sub(rf"\1{EVALUATED}", text)
        self._check()

    def apply(self, editor: Editor) -> None:
        if self._requirements and not self._is_wanted(editor):
            return
        if self._is_plain:
            for step in self._steps:
                editor.perform(step, Location(self._place))
            return
        reader = Reader(editor)
        for line, where, _ in reader.statements(self._text, self._place):
            keyword, operands = split_keyword(line)
            if keyword == "TRANSFORM":
                break
            try:
                if keyword not in ("REQUIREMENTS", "NAME", "UNIVERSE"):
                    editor.perform(read_step(keyword, editor.expand(operands)), where)
            except MacroError as error:
                editor.warnings.append(f"{where}: {error.problem} That line was skipped.")
        editor.warnings += reader.warnings

    def _is_wanted(self, editor: Editor) -> bool:
        try:
            wanted = expression(editor.expand(self._requirements))
        except MacroError as error:
            raise error.at(self._place) from None
        return is_true(wanted.evaluate(editor.job, None, editor.now))

    def _check(self) -> None:
        """Check every branch for syntax errors, and parse in advance the steps that use no macro."""
        lines = Lines(self._text, self._place)
        open_ifs = 0
        for line in lines:
            try:
                if shared := _SHARED_SYNTAX.match(line):
                    self._is_plain = False
                    open_ifs += {"if": 1, "endif": -1}.get((shared[1] or "").lower(), 0)
                    if shared[0].endswith("@="):
                        _skip_block(lines, line[shared.end() :].strip())
                else:
                    self._check_command(*split_keyword(line))
            except MacroError as error:
                raise error.at(lines.where) from None
        if open_ifs:
            raise UserError(f"{lines.where}: each if needs one endif.")

    def _check_command(self, keyword: str, operands: str) -> None:
        has_macro = bool(_MACRO.search(operands))
        if keyword == "REQUIREMENTS":
            self._requirements = operands
            if not has_macro:
                expression(operands)
        elif has_macro or keyword == "TRANSFORM":
            self._is_plain = False
        elif keyword not in ("NAME", "UNIVERSE"):
            self._steps.append(read_step(keyword, operands))


def _skip_block(lines: Lines, tag: str) -> None:
    if f"@{tag}" not in lines:
        raise MacroError(f"this block has no closing @{tag}.")


def _from_ad(text: str, definition: Definition) -> str:
    """The statements for the older form, `[ Requirements = ...; set_Lane = "fast" ]`."""
    try:
        ad = parse(text).node
    except ParseError as error:
        raise UserError(f"{definition.where}: {definition.name} is not an ad: {error.reason}.") from None
    if not isinstance(ad, nodes.Record):
        raise UserError(f"{definition.where}: {definition.name} must be one ad in square brackets.")
    return "\n".join(_statements(sorted(ad.fields, key=lambda field: field[0].lower())))


def _statements(fields: list[tuple[str, nodes.Node]]) -> Iterator[str]:
    """The old form's statements: COPY, DELETE, SET, then EVALSET, each kind in alphabetical order."""
    own = {name.lower(): node for name, node in fields}
    requirements = own.pop("requirements", nodes.Literal(True))

    def for_the_job(reference: nodes.Reference) -> nodes.Node:
        # In this form the job is TARGET, and other names may be those of the ad's own fields.
        if reference.scope != "target" and reference.key in own:
            return nodes.Parentheses(own[reference.key])
        return nodes.Reference(reference.name)

    yield "REQUIREMENTS " + with_references(requirements, for_the_job).text(old=True)
    for prefix, keyword in _OLD_PREFIXES.items():
        for name, node in fields:
            if name.lower().startswith(prefix):
                value = (with_references(node, for_the_job) if keyword == "EVALSET" else Expr(node)).text(
                    old=True
                )
                operand = {"COPY": value.strip('"'), "DELETE": ""}.get(keyword, value)
                yield f"{keyword} {name[len(prefix) :]} {operand}"
