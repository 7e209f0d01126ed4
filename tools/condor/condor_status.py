"""condor_status: the pool's slots and daemons."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.admin.master_ads import MASTER, master_ads
from roost.client.jobs.ids import is_named
from roost.client.pool import Pool
from roost.protocol.addresses import short_host

from ..common import job_selection
from ..common.advice import note_avoided_nodes
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser
from ..output.cells import all_reads, source
from ..output.printers import OUTPUT_FLAGS, Printer, WholeAds, chosen_printer, write
from ..output.table import SortKey, in_order
from .views import machines
from .views.machines import View

if TYPE_CHECKING:
    from ..common.saved_ads import SavedAds

PARSER = Parser(
    "condor_status [options] [HOST | SLOT@HOST]...\nShow the pool's slots, or its daemons.",
    Flag("con|straint", "EXPR", "Only those for which EXPR is true; may be repeated"),
    Flag("star|td sl|ots", help="Every slot (the default)"),
    Flag("av|ail", help="Slots that could take a job"),
    Flag("cl|aimed", help="Claimed slots, and by whom"),
    Flag("ab|sent", help="The slots of nodes that are down, and since when"),
    Flag("com|pact", help="A row for each machine"),
    Flag("gpu|s", help="Slots with GPUs"),
    Flag("se|rver", help="Slots, with their memory and disk"),
    Flag("stat|e", help="Slots, with the time spent in their state"),
    Flag("sc|hedd", help="The schedds"),
    Flag("r|un", help="The schedds, with what they are running"),
    Flag("subm|itters", help="The users who have jobs"),
    Flag("m|aster", help="The machines that run Roost"),
    Flag("n|egotiator", help="The negotiator"),
    Flag("col|lector", help="The collector"),
    Flag("an|y", help="Every ad"),
    Flag("sub|system", "NAME", "The same as -NAME"),
    Flag("t|otals", help="Only the totals"),
    Flag("so|rt", "EXPR", "Order by EXPR; may be repeated"),
    Flag("li|mit", "N", "Show at most N"),
    Flag("ad|s", "FILE", "Read ads from saved -long, -json or -xml output"),
    Flag("dir|ect", "HOST", "The same as HOST: the collector's ads are always current"),
    *OUTPUT_FLAGS,
    *job_selection.POOL_FLAGS,
    VERSION_FLAG,
    *map(Flag, ("nat|ural", "e|xpert", "nocom|pact")),
    Flag("statis|tics", "WHICH"),
    Flag("of|fline", refused="No machine hibernates. For those that are down, use -absent."),
    Flag("java vm cod gr|id ge|neric lic|ense sto|rage def|rag annex|-name", refused="It has no such ads."),
    Flag("targ|et merge da|ta group|-by", refused="Use -af with the attributes that you need."),
    exclusive=("avail", "claimed", "schedd", "submitters", "master", "negotiator", "collector", "any"),
)

_VIEWS = {
    "startd": machines.slots,
    "avail": machines.available,
    "claimed": machines.claimed,
    "absent": machines.absent,
    "compact": machines.compact,
    "gpus": machines.gpus,
    "server": machines.server,
    "state": machines.state,
    "schedd": machines.schedds,
    "run": machines.running_schedds,
    "submitters": machines.submitters,
    "master": machines.masters,
    "negotiator": machines.negotiators,
    "collector": machines.collectors,
    "any": machines.everything,
}


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    printer = chosen_printer(options, of_jobs=False)
    if file := options.last("ads"):
        from ..common.saved_ads import SavedAds

        _show(SavedAds.read(file), options, printer)
    else:
        with job_selection.open_pool() as pool:
            _show(pool, options, printer)
            if printer is None:
                note_avoided_nodes(pool)
    return 0


def _show(origin: "Pool | SavedAds", options: Options, printer: Printer | None) -> None:
    views = _views(options)
    view, compact = views[-1], "compact" in options
    shown = printer or view.table
    totals = view.totals if shown.summary else None
    order = [SortKey(source(text)) for text in options.values("sort")]
    reads = all_reads(
        shown.reads,
        machines.BY_MACHINE_READS if compact else (),
        totals.reads if totals else (),
        ("Name", "Machine"),
        *(key.source.reads for key in order),
    )
    constraints = [*options.values("constraint"), shown.where, *(each.where for each in views)]
    names = options.words + options.values("direct")
    ads = _named(
        _fetch(origin, view.my_type, job_selection.conjunction(constraints), reads, names), names, options
    )
    if compact and printer:
        ads = [ad for ad in ads if "DynamicSlot" not in ad]
    shows_rows = "totals" not in options or not shown.summary
    if shows_rows or "limit" in options:
        ads = in_order(sorted(ads, key=_natural_order), order, origin)[: options.count("limit")]
    if "totals" in options and isinstance(printer, WholeAds):
        ads = []  # As in HTCondor: -total hides the ads, and these formats have no totals.
    if shows_rows and (ads or not shown.title):
        rows = machines.by_machine(ads, origin.now) if compact and not printer else ads
        lines = shown.lines(rows, origin)
        write(lines if printer else _spaced(lines), options, shown)
    if ads and totals:
        write(totals.lines(ads, origin.now), options)


def _views(options: Options) -> list[View]:
    """The views that the flags name. Every view's filter applies, and the last one's table is shown."""
    names = [given.values[0].lower() if given.name == "subsystem" else given.name for given in options]
    for name in options.values("subsystem"):
        if name.lower() not in _VIEWS:
            raise PARSER.error(f"There is no subsystem named {name}.")
    chosen = sorted((name for name in names if name in _VIEWS), key=lambda name: name == "compact")
    return [_VIEWS[name]() for name in chosen or ["startd"]]


def _fetch(
    origin: "Pool | SavedAds", my_type: str, constraint: str, reads: tuple[str, ...] | None, hosts: list[str]
) -> list[ClassAd]:
    if not isinstance(origin, Pool):
        return origin.ads(my_type, constraint, reads)
    if my_type == MASTER:
        return master_ads(origin, constraint)
    return origin.ads(my_type, constraint, reads, hosts)


def _named(ads: list[ClassAd], names: list[str], options: Options) -> list[ClassAd]:
    if not names:
        return ads
    by_host: dict[str, list[str]] = {}
    for name in names:
        by_host.setdefault(short_host(name), []).append(name)

    def is_wanted(full_name: str) -> bool:
        return any(is_named(full_name, name) for name in by_host.get(short_host(full_name), ()))

    found = [ad for ad in ads if is_wanted(str(ad.get("Name"))) or is_wanted(str(ad.get("Machine")))]
    # A slot's name may just be out of use, as a dynamic slot's often is.
    if (
        not found
        and "@" not in names[0]
        and not options.last("constraint", "avail", "claimed", "gpus", "absent")
    ):
        raise UserError(
            f"condor_status: unknown host {names[0]}", hint="For the machines: condor_status -compact"
        )
    return found


def _natural_order(ad: ClassAd) -> tuple[str, list[int | str]]:
    """By machine, then with slot1 before slot1_2, and that before slot1_10."""
    return str(ad.get("Machine")).lower(), _words_and_numbers(str(ad.get("Name")).partition("@")[0])


@lru_cache(maxsize=1024)
def _words_and_numbers(name: str) -> list[int | str]:
    parts = re.split(r"([0-9]{1,18})", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _spaced(lines: Iterator[str]) -> Iterator[str]:
    yield next(lines) + "\n"
    yield from lines


main = command(run)
