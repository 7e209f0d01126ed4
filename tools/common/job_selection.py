"""From a command line to a pool, and to a selection of its jobs."""

from collections.abc import Callable, Iterable

from roost.base.errors import UserError
from roost.classads import ClassAd, is_true, parse
from roost.client.jobs.ids import NO_JOB, id_clause, is_named, job_id
from roost.client.pool import Pool
from roost.config.timezone import use_timezone
from roost.jobs import attributes as attr
from roost.protocol.messages.common import WHOLE_CLUSTER
from roost.protocol.messages.requests import Selection, SummaryPage

from ..output.cells import expression, quote
from .options import Flag, Options

POOL_FLAGS = (
    Flag("p|ool", refused="Select a pool by setting CONDOR_CONFIG to its condor_config."),
    Flag("de|bug"),
)
SCHEDD_FLAGS = (Flag("n|ame", "SCHEDD", "Ask this schedd, not the pool's own"), *POOL_FLAGS)
CONSTRAINT_FLAG = Flag("c|onstraint", "EXPR", "Only those for which EXPR is true; may be repeated")


def open_pool(options: Options | None = None) -> Pool:
    """The selected pool, with the schedd that -name gives. From here on, times print in the pool's zone."""
    pool = Pool()
    use_timezone(pool.config)
    if options and (name := options.value("name")):
        return Pool(pool.config, _full_name(pool, name))
    return pool


def _full_name(pool: Pool, name: str) -> str:
    with pool:
        names = [ad["Name"] for ad in pool.ads("Scheduler", attributes=["Name"])]
    for known in names:
        if is_named(known, name):
            return str(known)
    raise UserError(f"Can't find address for schedd {name}", expected=" or ".join(names))


def conjunction(constraints: Iterable[str]) -> str:
    """Constraints as users type them, as one in the syntax that the pool takes. Empty ones are dropped."""
    return " && ".join(f"({expression(text, 'constraint expression')})" for text in constraints if text)


def selection_of(words: Iterable[str], constraints: Iterable[str] = ()) -> Selection:
    """The jobs that a command line selects. Each word is a job id, a cluster or an owner."""
    ids = {word: job_id(word) for word in words}
    owners = [word.partition("@")[0] for word, found in ids.items() if found is None]
    return Selection([found for found in ids.values() if found], owners, conjunction(constraints))


def named_clause(selection: Selection) -> str:
    """An expression for a selection's ids and owners."""
    return " || ".join([*map(id_clause, selection.ids), *(f"Owner == {quote(o)}" for o in selection.owners)])


def selector(selection: Selection) -> Callable[[ClassAd, float], bool]:
    """A predicate that applies a Selection on the client, to jobs that no schedd has filtered."""
    ids, owners = set(selection.ids), {owner.lower() for owner in selection.owners}
    constraint = parse(selection.constraint or "true")

    def is_selected(job: ClassAd, now: float) -> bool:
        cluster, proc = job.integer(attr.CLUSTER_ID, now, -1), job.integer(attr.PROC_ID, now, -1)
        by_id = not ids.isdisjoint([(cluster, proc), (cluster, WHOLE_CLUSTER)])
        named = by_id or job.string(attr.OWNER, now, "").lower() in owners or not (ids or owners)
        return named and is_true(constraint.evaluate(job, None, now))

    return is_selected


def overview(pool: Pool) -> SummaryPage:
    """The schedd's name and totals. The query selects no job, so it is cheap."""
    return pool.summary(Selection([NO_JOB]))


def caller() -> str:
    """The caller's name in the selected pool."""
    from roost.client.transport.identity import user_name
    from roost.config import load

    return user_name(load())
