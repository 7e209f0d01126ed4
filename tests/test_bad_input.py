"""Files as people save them give the clean file's result or a cause, and no slip of the hand is a crash."""

import random
import re
from contextlib import suppress

import pytest
from submitting import NOW, Desk

from roost.base.errors import MAX_LINE_CHARS, UserError
from roost.classads import ClassAd, ParseError
from roost.classads.formats import format_ads, read_ads
from roost.config import Config
from roost.config.ad_dumps import read_dump
from roost.config.macros import MacroError, sources
from roost.jobs import cron, dependencies, file_transfer, match_expansion
from roost.jobs.events import LogReader
from roost.jobs.transforms import SubmitRules
from roost.matching.queues import windows
from roost.tools.common.options import ParsedFlag
from roost.tools.common.saved_ads import SavedAds
from roost.tools.output import cells

AD = 'A = 1\nB = "x y"\nC = {1, 2.5}\nD = [a = 1]\nE = A > 2 ? B : undefined\n'
TRIES = 300
SLIPS = [
    *("9" * 20, "-1", "0", "1e999", "nan", "\u00b2", "\u0663", "\u00df", "\u2028", "", "$(", "$$("),
    *('real("NaN")', "undefined", "1/0", "null", "\\u0000", "\\777", *"\\\"'()[]{},:=\n %/*.-"),
]


def ad():
    return read_ads(AD)[0]


def transform(text):
    config = Config.from_text(f"JOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T @=end\n{text}\n@end\n")
    SubmitRules.from_config(config).apply(ad(), NOW)


def schedule(text):
    cron.next_cron_time(ClassAd(dict(zip(cron.CRON_ATTRIBUTES, text.split(" "), strict=False))), NOW)


def printf(text):
    for attribute in "AB":
        cells.printf(cells.unescape(text), attribute)[0](ad(), NOW)


def match(text):
    match_expansion.expand_matched(ClassAd({"Args": text}), ad(), NOW)


PARSERS = {
    **{style: (read_ads, ParseError, "".join(format_ads([ad()], style))) for style in ("new", "json", "xml")},
    "long": (read_ads, ParseError, AD),
    "macro functions": (
        lambda text: Config.from_text(f"C = 2*3\nA = {text}").text("A"),
        UserError,
        "$INT(C,%5d) $REAL(C,%.2f) $CHOICE(1,a,b) $SUBSTR(C,1,2) $RANDOM_INTEGER(1,9,2)",
    ),
    "transform": (transform, UserError, "REQUIREMENTS A > 0\nEVALSET Z A*2\nCOPY /(.*)/ O\\1\nDELETE /^C/"),
    "format": (printf, UserError, "%-5.2f\\n"),
    "remaps": (file_transfer.parse_remaps, (), "a = b; c\\; = d/e"),
    "match": (match, (ValueError, UserError), "$$(A) $$(Q:x) $$([A+1])"),
    "cron": (schedule, ValueError, "*/5 1-3,7 * 2 0-6/2"),
    "dependencies": (dependencies.parse_dependencies, ValueError, "afterok:12,afterany:13.0:14"),
    "window": (windows.read_window, ValueError, "mon-fri 18:00-08:00; sat,sun"),
    "dates": (windows.read_dates, ValueError, "2027-12-24..2027-12-26, 2028-01-01"),
}


@pytest.mark.parametrize(("read", "own_error", "sample"), PARSERS.values(), ids=PARSERS)
def test_a_mutated_sample_gives_a_result_or_the_parsers_own_error(read, own_error, sample):
    read(sample)
    dice = random.Random(0)
    for _ in range(TRIES):
        tokens = re.findall(r"(?s)\d+|[A-Za-z]+|.", sample)
        for _ in range(dice.randint(1, 2)):
            at = dice.randrange(len(tokens))
            tokens[at : at + dice.randint(0, 1)] = [dice.choice(SLIPS)]
        with suppress(own_error):
            read("".join(tokens))


@pytest.mark.parametrize("style", ["long", "new", "json", "xml"])
def test_saved_ads_may_have_been_through_a_mail_program(tmp_path, style):
    text = "".join(format_ads([ad()], style))
    (path := tmp_path / "ads").write_text("\ufeff" + text.replace(" ", "\u00a0"), "utf-8", newline="\r\n")
    saved = SavedAds.read(ParsedFlag("jobads", [str(path)])).ads("Job", "", None)
    assert "".join(format_ads(saved, style)) == text


@pytest.mark.parametrize("read", [read_dump, lambda path: list(LogReader(path).read())], ids=["ads", "log"])
def test_utf_16_is_refused_by_name(tmp_path, read):
    (path := tmp_path / "file").write_text(AD, "utf-16")
    with pytest.raises(UserError, match="UTF-16"):
        read(str(path))


@pytest.mark.parametrize("heading", ["File,Size", '"file","size"', "# from the lab", "sep=,"])
def test_a_heading_in_a_table_is_warned_of(tmp_path, heading):
    desk = Desk(tmp_path)
    desk.write("rows", f"{heading}\na,1\n")
    text = "batch_name = $(file)$(size)\nqueue file,size from {} rows"
    whole, skipping = desk.expand(text.format("")), desk.expand(text.format("[1:]"))
    assert (len(whole.jobs), len(skipping.jobs), skipping.warnings) == (2, 1, [])
    assert "looks like a heading" in whole.warnings[0]


def test_a_command_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(sources, "COMMAND_TIMEOUT_S", 0.1)
    with pytest.raises(MacroError, match="took over"):
        sources.read_source("sleep 600 |")


def test_a_message_keeps_both_ends_of_a_huge_line():
    lines = str(UserError("Cannot read " + "x" * 100_000 + " as a number.", hint="Mend it.")).split("\n")
    assert re.fullmatch(r"Cannot read x+ \[\.\.\.\] x+ as a number\.", lines[0])
    assert len(lines[0]) < MAX_LINE_CHARS + 10
    assert lines[1] == "  Mend it."
