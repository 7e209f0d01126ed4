"""The pool as Prometheus metrics. No label names a job or a batch, and users and nodes are capped."""

from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from roost.base.errors import UserError
from roost.client.jobs.ids import NO_JOB
from roost.client.pool import Pool
from roost.protocol.messages.requests import Selection
from roost.protocol.messages.usage import HOUR_S, QueryUsage, Totals

from .answer_cache import Answer
from .job_fields import STATES, count_by_state
from .nodes import read_down_nodes, read_nodes, resource_totals
from .users import JOB_COUNTS, UserTable, is_advertised, user_table

MAX_NODES = 1_000
MIB = 1 << 20

_NO_JOBS = Selection([NO_JOB])
"""A summary has the whole queue's totals, whichever jobs it selects."""


class _Scrape(NamedTuple):
    """Metrics that have been read already, as a collector for prometheus_client."""

    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


class UsageSum:
    """Adds up all the schedd's usage totals. It keeps the sum of the older ones, to read those only once."""

    def __init__(self) -> None:
        self._older = Totals()
        self._older_until = 0

    def read(self, pool: Pool) -> Totals:
        if pool.now < self._older_until:  # The clock was set back, so jobs may end among the older totals.
            self._older, self._older_until = Totals(), 0
        total, since = self._older, self._older_until
        while True:
            page = pool.usage(QueryUsage([], since=since))
            total = Totals.of([total, *(totals for _, totals in page.rows)])
            if page.more_since is None:
                return total
            since = page.more_since
            if since < pool.now - HOUR_S:  # A job's end can be reported late.
                self._older, self._older_until = total, since


class MetricsReader:
    def __init__(self) -> None:
        self._usage = UsageSum()

    def read(self, pool: Pool) -> Answer:
        """The metrics of the daemons that answer. Those of one that does not are left out, and not 0."""
        metrics: list[Metric] = []
        is_up = dict.fromkeys(("collector", "negotiator", "schedd"), False)
        try:
            metrics += _node_metrics(pool)
            is_up["collector"] = True
            users = user_table(pool)
            is_up["negotiator"] = users.has_negotiator
            metrics += _user_metrics(users)
            if is_advertised(pool, "Scheduler"):
                metrics += [_queue_metric(pool), *_ended_metrics(self._usage.read(pool))]
                is_up["schedd"] = True
        except (UserError, OSError):
            pass  # roost_daemon_up reports it.
        metrics.append(_gauge("daemon_up", "1 if the daemon is in touch with the pool.", is_up, "daemon"))
        return Answer(HTTPStatus.OK, generate_latest(_Scrape(metrics)), CONTENT_TYPE_LATEST)


def _gauge(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    return _filled(GaugeMetricFamily(f"roost_{name}", meaning, labels=[label] if label else []), values)


def _counter(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    return _filled(CounterMetricFamily(f"roost_{name}", meaning, labels=[label] if label else []), values)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, values: float | Mapping[str, float]) -> Metric:
    if isinstance(values, Mapping):
        for key, value in values.items():
            metric.add_metric([key], value)
    else:
        metric.add_metric([], values)
    return metric


def _node_metrics(pool: Pool) -> list[Metric]:
    nodes, down = read_nodes(pool, "", {}), read_down_nodes(pool)
    totals = resource_totals(nodes)
    named = nodes[:MAX_NODES]
    with_disk = [node for node in named if node.disk_mib]
    by_node: dict[tuple[str, str], Mapping[str, float]] = {
        ("down_since_timestamp_seconds", "When a node that is down was last heard from."): {
            node.name: node.since for node in down[:MAX_NODES]
        },
        ("cores", "The cores that the node offers."): {
            node.name: sum(slot.cpus for slot in node.slots) for node in named
        },
        ("load", "The node's load average."): {node.name: node.load for node in named},
        ("disk_size_bytes", "The size of the disk that jobs run on."): {
            node.name: node.disk_mib * MIB for node in with_disk
        },
        ("disk_free_bytes", "The free space on that disk."): {
            node.name: node.disk_free_mib * MIB for node in with_disk
        },
    }
    return [
        _gauge(
            "nodes", "Nodes that are up, and that are down.", {"up": len(nodes), "down": len(down)}, "state"
        ),
        _gauge("cores", "The cores of the nodes that are up.", totals["cpus"]),
        _gauge("cores_reserved", "The cores in claimed slots.", totals["cpus_claimed"]),
        _gauge("gpus", "The GPUs of the nodes that are up.", totals["gpus"]),
        _gauge("gpus_reserved", "The GPUs in claimed slots.", totals["gpus_claimed"]),
        _gauge("memory_bytes", "The memory of the nodes that are up.", totals["memory_mib"] * MIB),
        _gauge("memory_reserved_bytes", "The memory in claimed slots.", totals["memory_mib_claimed"] * MIB),
        _gauge(
            "memory_used_bytes", "The sum of the running jobs' MemoryUsage.", totals["memory_mib_used"] * MIB
        ),
        *(_gauge(f"node_{name}", meaning, values, "node") for (name, meaning), values in by_node.items()),
    ]


def _user_metrics(users: UserTable) -> Iterator[Metric]:
    yield _gauge("users", "Submitters that have jobs or usage.", users.total)
    jobs = GaugeMetricFamily("roost_user_jobs", "A submitter's queued jobs.", labels=["user", "state"])
    for row in users.rows:
        for state in JOB_COUNTS:
            jobs.add_metric([row.name, state], row.jobs[state])
    yield jobs
    cores = {row.name: row.cores for row in users.rows if row.priority is not None}
    shares = {row.name: row.fair_share for row in users.rows if row.priority is not None}
    priorities = {row.name: row.priority for row in users.rows if row.priority is not None}
    yield _gauge("user_cores", "The cores that a submitter has claimed.", cores, "user")
    yield _gauge("user_fair_share_cores", "The cores that a submitter is entitled to.", shares, "user")
    yield _gauge("user_priority", "A submitter's effective priority. Lower is better.", priorities, "user")


def _queue_metric(pool: Pool) -> Metric:
    jobs: dict[str, int] = dict.fromkeys(STATES.values(), 0)
    jobs |= count_by_state(pool.summary(_NO_JOBS))
    return _gauge("jobs", "The jobs in the queue.", jobs, "state")


def _ended_metrics(usage: Totals) -> list[Metric]:
    outcomes = {
        "succeeded": usage.jobs - usage.failed - usage.removed,
        "failed": usage.failed,
        "removed": usage.removed,
    }
    return [
        _counter("jobs_ended", "Jobs that have ended.", outcomes, "outcome"),
        _counter("ended_jobs_started", "Ended jobs that had started.", usage.started),
        _counter("ended_jobs_wait_seconds", "How long those waited for their first start.", usage.wait_s),
        _counter("ended_jobs_core_seconds", "The core time that ended jobs reserved.", usage.core_s),
        _counter("ended_jobs_cpu_seconds", "The CPU time that ended jobs used.", usage.cpu_s),
        _counter("ended_jobs_gpu_seconds", "The GPU time that ended jobs reserved.", usage.gpu_s),
    ]
