"""What `roost why` and `roost check` share: saved machines, and how a report is printed."""

import argparse
import json
import time
from collections.abc import Sequence

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config.ad_dumps import read_dump
from roost.matching.clock import stamp_clock
from roost.matching.explain import Report

MINUTES_A_DAY = 24 * 60


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def show(reports: Sequence[Report], as_json: bool, as_list: bool = False) -> None:
    if as_json:
        data = [report.to_json() for report in reports]
        print(json.dumps(data if as_list else data[0], indent=2))
    else:
        print("\n\n".join("\n".join(report.lines()) for report in reports))


def read_saved(path: str, my_type: str, mark: str, source: str) -> list[ClassAd]:
    """The ads of one type in a file. With no MyType, an ad that has the attribute `mark` counts."""
    saved = read_dump(path)
    ads = [ad for ad in saved if ad.lookup("mytype") == my_type or ("MyType" not in ad and mark in ad)]
    if not ads:
        raise UserError(
            f"{path} has no {my_type.lower()} ads.", expected=f"the output of `{source}`, or of -json"
        )
    return ads


def read_machines(path: str) -> tuple[list[ClassAd], float]:
    """The slots of a dump, and the time at which it was made, if it tells."""
    slots = read_saved(path, "Machine", "Cpus", "condor_status -long")
    stamps = [slot.lookup("mycurrenttime") for slot in slots]
    now = max((each for each in stamps if isinstance(each, int) and 0 < each < 2**33), default=time.time())
    for slot, stamp in zip(slots, stamps, strict=True):
        minute = slot.lookup("clockmin")
        if "TimeZone" not in slot and isinstance(stamp, int) and isinstance(minute, int):
            slot["TimeZone"] = _zone(minute - stamp // 60)
        try:
            if minute is None or "TimeZone" in slot:
                stamp_clock(slot, now)
        except ValueError as error:
            raise UserError(f"{path}: {slot.get('Name')}: {error}.") from None
    return slots, now


def _zone(ahead_minutes: int) -> str:
    """A time zone for a clock this far ahead of UTC, to the nearest hour. HTCondor's ads name no zone."""
    hours = (round(ahead_minutes % MINUTES_A_DAY / 60) + 11) % 24 - 11
    return f"Etc/GMT{-hours:+d}"
