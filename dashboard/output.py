"""The end of a job's stdout and stderr.

A running job's come from its node, and the schedd decides who may see them.
"""

from msgspec import Struct

from roost.classads import ClassAd
from roost.client.explain.output_files import MAX_BYTES, OutputWithheld, path_of, saved_tail
from roost.client.pool import Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Peek

from .job_fields import MAX_TEXT_CHARACTERS, clipped


class Stream(Struct):
    name: str
    path: str
    text: str = ""
    skipped_bytes: int = 0
    note: str = ""


def streams(pool: Pool, job: JobId) -> list[Stream]:
    """The end of a job's stdout and stderr, or for each a note that says why it is not shown."""
    explanation = pool.explain(job)
    ad = _plain(explanation.ad)
    found = []
    for attribute, name in (("Out", "stdout"), ("Err", "stderr")):
        path = path_of(ad, attribute, explanation.now)
        stream = Stream(name, clipped(path, MAX_TEXT_CHARACTERS))
        try:
            if not path:
                raise OutputWithheld(f"The job does not keep its {name}.")
            if explanation.in_queue and ad.get(attr.JOB_STATUS) in ACTIVE:
                part = pool.peek(Peek(job, attribute, max_bytes=MAX_BYTES))
                stream.skipped_bytes, data = part.offset, part.data
            else:
                stream.skipped_bytes, data = saved_tail(pool, ad, path, explanation.attempts)
            stream.text = data.decode(errors="replace")
        except (OutputWithheld, Refused) as refusal:
            stream.note = str(refusal)
        found.append(stream)
    return found


def _plain(wire: dict[str, object]) -> ClassAd:
    """The ad without its expressions, because the evaluator belongs to another thread."""
    return ClassAd({name: value for name, value in wire.items() if not isinstance(value, bytes)})
