"""classad_eval: evaluate expressions against ads from the command line and from files.

Arguments take effect from left to right. They are not read as other commands' flags are, because an
expression may start with a dash.
"""

import sys
import time

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, ParseError, parse, site
from roost.classads.nodes import Record

from ..common.entry import command

BAD_USAGE = 255
USAGE = """\
Usage: classad_eval [options] <ad|expr|assignment>...

Print the value of each expression. An assignment ('a = 1') or an ad ('[a = 1; b = 2]') changes the ad
in which later expressions are evaluated. All are in the new ClassAd syntax.

  -file FILE, -my-file FILE   Start again from the first ad in FILE (-long, new syntax, JSON or XML)
  -target-file FILE           Take TARGET from the first ad in FILE
  -quiet                      From here on, do not print the ad before a value
  -debug                      From here on, show on stderr the value of each name and && term
  -help                       Print this and exit"""


def run(arguments: list[str]) -> int:
    site.use_settings(_setting)
    my, target = ClassAd(), None
    quiet = debug = shown = False
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("-help", "--help"):
            print(USAGE)
            return 0
        if argument == "-quiet":
            quiet = True
        elif argument == "-debug":
            debug = True
        elif argument in ("-file", "-my-file", "-target-file"):
            path = next(remaining, None)
            if path is None:
                print(f"classad_eval: {argument} requires an argument", file=sys.stderr)
                return BAD_USAGE
            my, target = (my, _read_ad(path)) if argument == "-target-file" else (_read_ad(path), target)
        elif (assigned := _assignments(argument)) is not None:
            my.update(assigned)
            shown = False
        else:
            if not (quiet or shown):
                print(my)
            shown = True
            _print_value(_expression(argument), my, target, debug)
    return 0


def _assignments(text: str) -> ClassAd | None:
    """The attributes in `a = 1; b = 2` or `[a = 1; b = 2]`. As in HTCondor, `[a = 1].a` is one of these."""
    for candidate in (text, f"[{text}]"):
        if candidate.lstrip().startswith("["):
            try:
                return _first_ad(candidate)
            except ParseError:
                continue
    return None


def _first_ad(text: str) -> ClassAd:
    from roost.classads.parser import parse_records

    record = next(parse_records(text), Record(()))
    return ClassAd({name: Expr(node) for name, node in record.fields})


def _expression(text: str) -> Expr:
    try:
        return parse(text)
    except ParseError as error:
        raise UserError(
            f"Unable to turn '{text}' into a ClassAd or an expression.", hint=str(error)
        ) from None


def _read_ad(path: str) -> ClassAd:
    from roost.classads.formats import read_ads

    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read()
    try:
        return next(iter(read_ads(text)), ClassAd())
    except ParseError as error:
        if (assigned := _assignments(text)) is not None:
            return assigned
        raise UserError(f"Unable to turn file '{path}' into a ClassAd.", hint=str(error)) from None


def _print_value(expr: Expr, my: ClassAd, target: ClassAd | None, debug: bool) -> None:
    now = time.time()
    if debug:
        from roost.classads.references import free_references

        for part in dict.fromkeys([*map(Expr, free_references(expr.node)), *expr.clauses()]):
            print(f"{part} --> {part.simplify(my, target, now)}", file=sys.stderr)
    print(expr.simplify(my, target, now))


def _setting(name: str) -> str | None:
    from roost.config import load

    return load().text(name)


main = command(run)
