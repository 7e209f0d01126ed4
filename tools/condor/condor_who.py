"""condor_who: the jobs that run on this machine's nodes, and the state of its daemons."""

import time

from roost.classads import ClassAd, is_true, unparse
from roost.classads.formats import format_long
from roost.client.admin.personal_pool import PersonalPool
from roost.daemons.master.control import DaemonStatus, NotRunning
from roost.protocol.addresses import contact

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, ParsedFlag, Parser, integer
from ..output import units
from ..output.cells import defined, expression, number
from ..output.printers import OUTPUT_FLAGS, chosen_printer, write
from ..output.table import Column, Table

POLL_S = 0.1

PARSER = Parser(
    "condor_who [options]\nShow the jobs that run on this machine's nodes.",
    Flag("con|straint", "EXPR", "Only the slots for which EXPR is true"),
    Flag("q|uickdaemons", help="Print the state of this machine's daemons, as an ad"),
    Flag("wa|it-for-ready", "EXPR", "The same, once EXPR is true of that ad; -wait:N waits up to N seconds"),
    *OUTPUT_FLAGS,
    VERSION_FLAG,
    Flag("dae|mons", refused="Use -quick, or `roost status`."),
    Flag("ad|dress all|pids lo|gdir p|id", refused="CONDOR_CONFIG selects a pool."),
    Flag("jo|bs sta|rtd sn|apshot", refused="Use condor_q -run or condor_status."),
)

_TEXTS = {"OWNER": "RemoteOwner", "CLIENT": "ClientMachine", "SLOT": "Name", "JOB": "JobId"}
_TABLE = Table(
    [
        *(Column(heading, defined(name), -len(heading), fit=True) for heading, name in _TEXTS.items()),
        Column("RUNTIME", number("TotalJobRunTime", units.duration), 12),
    ],
    summary=False,
)


def run(arguments: list[str]) -> int:
    options, machine = PARSER.parse(arguments), PersonalPool()
    if options.words:
        raise PARSER.error(f"condor_who takes no {options.words[0]}.")
    if wait := options.last("wait-for-ready"):
        return _wait(machine, wait)
    if "quickdaemons" in options:
        print(format_long(_readiness(machine)), end="")
    else:
        _show_jobs(machine, options)
    return 0


def _show_jobs(machine: PersonalPool, options: Options) -> None:
    hosts = ", ".join(unparse(node.host) for node in machine.nodes())
    wanted = [f"JobId =!= undefined && member(Machine, {{{hosts}}})", *options.values("constraint")]
    printer = chosen_printer(options, of_jobs=False) or _TABLE
    with job_selection.open_pool() as pool:
        slots = pool.ads("Machine", job_selection.conjunction(wanted), printer.reads)
        write(printer.lines(slots, pool), options, printer)


def _wait(machine: PersonalPool, flag: ParsedFlag) -> int:
    condition = expression(flag.values[0])
    deadline = time.monotonic() + integer(flag.suffix or "0", "-wait:")
    while True:
        try:
            ad = _readiness(machine)
        except NotRunning:
            if time.monotonic() >= deadline:
                raise
        else:
            is_met = is_true(condition.evaluate(ad, None, time.time()))
            if is_met or time.monotonic() >= deadline:
                print(format_long(ad), end="")
                return int(not is_met)
        time.sleep(POLL_S)


def _readiness(machine: PersonalPool) -> ClassAd:
    """HTCondor's readiness ad. Nodes after the first are STARTD_2, STARTD_3 and so on."""
    daemons = [daemon for daemon in machine.daemons() if daemon.name != "broker"]
    masters = [DaemonStatus(*process, True, 0) for process in machine.processes() if process.name == "master"]
    ad, states = ClassAd(), []
    for daemon in (*masters, *daemons):
        same = [each for each in daemons if each.name == daemon.name]
        name = daemon.name.upper() + (f"_{same.index(daemon) + 1}" if daemon in same[1:] else "")
        states.append("Alive" if daemon.pid else "Dead" if daemon.wanted else "Hold")
        ad[name] = states[-1]
        if daemon.pid:
            ad.update({f"{name}_PID": daemon.pid, f"{name}_Addr": contact(daemon.host, daemon.name)})
            ad[f"{name}_State"] = "Ready"
    ad.update({f"Num{state}": states.count(state) for state in ("Alive", "Dead", "Hold")})
    ad.update({"NumDaemons": len(states), "IsReady": "Dead" not in states})
    return ad


main = command(run)
