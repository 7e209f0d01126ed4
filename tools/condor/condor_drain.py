"""condor_drain: empty a machine of jobs, or let it take them again."""

from typing import Literal

from roost.base.errors import UserError
from roost.classads import ClassAd, is_true
from roost.client.jobs.ids import is_named
from roost.client.pool import Pool
from roost.protocol.messages.requests import Drain

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Parser
from ..output.cells import expression

PARSER = Parser(
    "condor_drain [options] MACHINE\nEmpty a machine of jobs, and keep new ones off it.",
    Flag("g|raceful", help="Give jobs their retirement time and their time to vacate (the default)"),
    Flag("q|uick", help="Give jobs only their time to vacate"),
    Flag("f|ast", help="Kill jobs at once"),
    Flag("r|esume-on-completion", help="Take jobs again once the machine is empty"),
    Flag("rea|son", "TEXT", "Advertise this as DrainReason"),
    Flag("start", "EXPR", "Let in jobs of which EXPR is true, and evict them when the others have ended"),
    Flag("ch|eck", "EXPR", "Do nothing unless EXPR is true of every slot"),
    Flag("c|ancel", help="Stop draining, and take jobs again"),
    *job_selection.POOL_FLAGS,
    VERSION_FLAG,
    Flag("verb|ose"),
    Flag("req|uest-id", "ID"),
    Flag(
        "rest|art-on-completion rec|onfig-on-completion ex|it-on-completion",
        refused="Drain, wait for Drained and Idle, then use condor_restart, condor_reconfig or `roost node`.",
    ),
)
_MODES: tuple[Literal["graceful", "quick", "fast", "cancel"], ...] = ("cancel", "fast", "quick", "graceful")


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    if len(options.words) != 1:
        raise PARSER.error("condor_drain needs one machine's name.")
    how = next((mode for mode in _MODES if mode in options), _MODES[-1])
    reason = options.value("reason") or f"by {job_selection.caller()}"
    start = expression(text).text(old=True) if (text := options.value("start")) else ""
    with job_selection.open_pool() as pool:
        slots = _slots_of(pool, options.words[0])
        for check in map(expression, options.values("check")):
            for slot in slots:
                if not is_true(check.evaluate(slot, None, pool.now)):
                    raise UserError(f"{check} is not true of {slot['Name']}.", outcome="Nothing is draining.")
        machine = slots[0]["Machine"]
        if how == "graceful" and slots[0].get("Draining") is True:
            raise UserError(f"{machine} is already draining.", hint="To hurry it, add -quick or -fast.")
        pool.drain(Drain(machine, how, "resume-on-completion" in options, reason, start))
    print(f"Sent request to {'cancel draining on' if how == 'cancel' else 'drain the startd'} {machine}")
    return 0


def _slots_of(pool: Pool, name: str) -> list[ClassAd]:
    slots = pool.ads(hosts=[name])
    machines = {slot["Machine"] for slot in slots if is_named(slot["Name"], name)}
    if len(machines) > 1:
        raise UserError(f"{name} could be any of {', '.join(sorted(machines))}.", hint="Give the full name.")
    if not machines:
        raise UserError(
            f"Can't find address for startd {name}", hint="For the machines: condor_status -compact"
        )
    return [slot for slot in slots if slot["Machine"] in machines]


main = command(run)
