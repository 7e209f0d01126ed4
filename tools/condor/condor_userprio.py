"""condor_userprio: each submitter's fair-share priority, and an administrator's changes to it."""

import time
from collections.abc import Iterator
from math import isfinite
from typing import Any

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.pool import Pool
from roost.config.settings import pool as settings
from roost.protocol.messages.requests import SetPriority

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, ParsedFlag, Parser, integer
from ..common.saved_ads import SavedAds
from ..output import units
from ..output.cells import quote
from ..output.printers import OUTPUT_FLAGS, chosen_printer, write
from ..output.table import Table, text_column
from .views.priorities import is_group, priority_lines

ACTIVE_FOR_S = 24 * 3600

PARSER = Parser(
    "condor_userprio [options] [USER]...\n"
    "Show or change fair-share priorities. A lower number gets more of the pool.",
    Flag("mo|st", help="The most useful columns (the default)"),
    Flag("all", help="All columns"),
    Flag("prio|rity", help="The columns about priority"),
    Flag("us|age", help="The columns about usage"),
    Flag("q|uotas", help="Accounting groups, with their quotas"),
    Flag("allusers", help="Also those who have run nothing in the last day"),
    Flag("activefrom", "MONTH DAY YEAR", "Those who have run something since this date"),
    Flag("fl|at", help="Leave out accounting groups"),
    Flag("hi|erarchical", help="Show users under their groups (the default)"),
    job_selection.CONSTRAINT_FLAG,
    Flag("getres|list", "USER", "The slots that this user holds"),
    Flag("in|putfile", "FILE", "Read saved -long output"),
    Flag("setfactor", "USER FACTOR", "Set a priority factor"),
    Flag("setprio", "USER PRIORITY", "Set a real priority"),
    Flag("setceil|ing", "USER CORES", "Set the most that a user may hold; -1 for no limit"),
    Flag("setfloor", "USER CORES", "Set how much a user gets before fair share applies"),
    Flag("dur|ation", "SECONDS", "Make a factor, ceiling or floor a lease, which lasts this long"),
    Flag("cancelfactorlease", "USER", "End a lease now, and restore the factor"),
    Flag("cancelceilinglease", "USER", "End a lease now, and restore the ceiling"),
    Flag("cancelfloorlease", "USER", "End a lease now, and restore the floor"),
    Flag("setaccum", "USER SECONDS", "Set accumulated usage"),
    Flag("resetusage", "USER", "Forget a user's accumulated usage"),
    Flag("resetall", help="Forget everyone's"),
    Flag("del|ete", "USER", "Forget a user altogether"),
    *OUTPUT_FLAGS,
    *job_selection.POOL_FLAGS,
    VERSION_FLAG,
    *map(Flag, ("mod|ular", "col|lector", "neg|otiator", "grouporder", "surplus")),
    Flag("setbegin setlast", refused="It keeps the times of first and last use itself."),
    Flag("n|ame", refused="A pool has one negotiator."),
    Flag("order sortkey groupid", refused="Use -af with the attributes that you need."),
    Flag("leg|acy grouprollup", refused="Use -long, which prints an ad for each user and group."),
)

# For each flag: what it sets, and HTCondor's confirmation.
_CHANGES: dict[str, tuple[Any, str]] = {
    "setfactor": ("factor", "The priority factor of {} was set to {:f}"),
    "setprio": ("priority", "The priority of {} was set to {:f}"),
    "setceiling": ("ceiling", "The ceiling of {} was set to {:.0f}"),
    "setfloor": ("floor", "The floor of {} was set to {:.0f}"),
    "setaccum": ("usage", "The Accumulated Usage of {} was set to {:f}"),
    "resetusage": ("reset", "The accumulated usage of {} was reset"),
    "resetall": ("reset_all", "The accumulated usage was reset for all users"),
    "delete": ("delete", "The accountant record named {} was deleted"),
    "cancelfactorlease": ("factor", "Cancelled priority-factor lease for {}"),
    "cancelceilinglease": ("ceiling", "Cancelled ceiling lease for {}"),
    "cancelfloorlease": ("floor", "Cancelled floor lease for {}"),
}
_LEASES = {
    "setfactor": "Set priority-factor lease on {} to {:f} for {} seconds",
    "setceiling": "Set ceiling lease on {} to {:.0f} for {} seconds",
    "setfloor": "Set floor lease on {} to {:.0f} for {} seconds",
}
_VIEWS = ("most", "all", "priority", "usage", "quotas")


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    changes, lease_s = [given for given in options if given.name in _CHANGES], options.integer("duration")
    if lease_s is not None and not (changes and all(given.name in _LEASES for given in changes)):
        raise PARSER.error("-duration goes only with -setfactor, -setceiling or -setfloor.")
    if file := options.last("inputfile"):
        _show(SavedAds.read(file), options)
        return 0
    with job_selection.open_pool() as pool:
        if changes:
            for change in changes:
                _change(pool, change, lease_s)
        elif user := options.value("getreslist"):
            write(_resource_lines(pool, user), options)
        else:
            _show(SavedAds(pool.priorities(), pool.now), options)
    return 0


def _change(pool: Pool, given: ParsedFlag, lease_s: int | None) -> None:
    what, confirmation = _CHANGES[given.name]
    user, text = (*given.values, "0", "0")[:2]
    try:
        value = float(text)
    except ValueError:
        value = float("nan")
    if not isfinite(value):
        raise UserError(f"-{given.name} needs a number, not '{text}'.")
    if given.values and "@" not in user and all(ad["Name"] != user for ad in pool.priorities()):
        raise UserError(
            "You must specify the full name of the submitter.",
            expected=f"{user}@{pool.config[settings.UID_DOMAIN]}, or the name of an accounting group",
        )
    cancels = given.name.startswith("cancel")
    pool.set_priority(SetPriority(user if given.values else "", what, value, lease_s, cancels))
    print((_LEASES[given.name] if lease_s else confirmation).format(user, value, lease_s))


def _show(saved: SavedAds, options: Options) -> None:
    ads = saved.ads("Accounting", job_selection.conjunction(options.values("constraint")), None)
    if not all(isinstance(ad.get("Name"), str) for ad in ads):
        raise UserError(f"An ad in {options.value('inputfile')} has no Name.", expected="what -long prints")
    if names := options.words:
        ads = [ad for ad in ads if ad["Name"] in names or ad["Name"].partition("@")[0] in names]
    if printer := chosen_printer(options, of_jobs=False):
        write(printer.lines(ads, saved), options, printer)
        return
    since = _active_since(options, saved.now)
    users = [ad for ad in ads if not is_group(ad) and _was_active(ad, since, saved.now)]
    groups = [ad for ad in ads if is_group(ad) and "flat" not in options]
    if all(group["Name"] == "<none>" for group in groups):
        groups = []

    def place(ad: ClassAd) -> tuple[str, bool, float]:
        group = ad["Name"] if is_group(ad) else ad.string("AccountingGroup", saved.now, "<none>")
        return group.lower() if groups else "", not is_group(ad), ad.real("Priority", saved.now, 0)

    views = {view for view in _VIEWS if view in options} or {"most"}
    write(priority_lines(sorted(groups + users, key=place), views, saved.now), options)


def _active_since(options: Options, now: float) -> float:
    if given := options.last("activefrom"):
        month, day, year = (integer(value, "-activefrom") for value in given.values)
        try:
            return time.mktime(time.strptime(f"{year} {month} {day}", "%Y %m %d"))
        except ValueError:
            raise UserError(
                f"-activefrom {month} {day} {year} is no date.", expected="MONTH DAY YEAR"
            ) from None
    return 0 if "allusers" in options or options.words else now - ACTIVE_FOR_S


def _was_active(user: ClassAd, since: float, now: float) -> bool:
    return user.real("LastUsageTime", now, 0) >= since or user.real("ResourcesUsed", now, 0) > 0


def _resource_lines(pool: Pool, user: str) -> Iterator[str]:
    holder = f"(AccountingGroup ?: RemoteUser) == {quote(user)}"
    slots = pool.ads("Machine", job_selection.conjunction([holder]), ["Name", "EnteredCurrentState"])
    starts = sorted((slot["Name"], slot.integer("EnteredCurrentState", pool.now, 0)) for slot in slots)
    rule = ["-" * 13, "-" * 10, "-" * 10]
    rows = [
        rule,
        *([name, units.date(start), units.duration(pool.now - start)] for name, start in starts),
        rule,
    ]
    columns = [
        text_column("Resource Name", -30),
        text_column("Start Time", 12),
        text_column("Match Time", 12),
    ]
    yield from Table(columns).arrange(rows)
    yield f"Number of Resources Used: {len(slots)}\n"


main = command(run)
