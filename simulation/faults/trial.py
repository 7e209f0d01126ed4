"""One fault run: work amid faults, then healing, after which the queue must drain.

Each seed takes only a few kinds of job, command and fault, so that those meet each other often.
"""

import random
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from roost.matching.negotiation import PoolState
from roost.protocol.core import Action, Event
from roost.protocol.messages.requests import SetClock

from ..daemons.hosts import StartdHost
from ..daemons.shell import SimulatedShell
from ..environment import Environment
from ..network.faulty import FaultyNetwork
from ..pool import SimulatedPool
from ..virtual_time import Task, VirtualClock
from . import pool_settings
from .injection import FaultInjector
from .invariants import Invariants, Violation
from .trace import Trace
from .users import ACTIONS, JOB_KINDS, Users

FAULT_PHASE_S = 35.0
POLL_INTERVAL_S = 2.0
MAX_DRAINING_S = 900.0
MAX_DISK_WAITS = 200
"""A disk stays slow after healing, so draining may also take this many of its longest waits."""
LATER_THAN_ANY_JUMP_S = 30 * 86_400

_COMPARED_ATTRIBUTES = ("State", "Cpus", "Memory", "Requirements")


class TrialResult(NamedTuple):
    seed: int
    failure: Exception | None
    """A Violation, or whatever a core raised."""
    trace: Trace


def run_trial(seed: int, focus: Collection[str] = ()) -> TrialResult:
    """Run one seed. `focus` names kinds of job, command or fault to take in place of the seed's choice."""
    trial = _Trial(seed, focus)
    try:
        trial.run()
    except Exception as failure:
        return TrialResult(seed, failure, trial.trace)
    finally:
        trial.pool.close()
    return TrialResult(seed, None, trial.trace)


class _Trial(Invariants):
    """A pool with its users and faults, all drawn from one seed."""

    def __init__(self, seed: int, focus: Collection[str]) -> None:
        self._focus = focus
        random.seed(seed)  # For the ClassAd function random().
        self._rng = rng = random.Random(seed)
        self._virtual_clock = virtual_clock = VirtualClock()
        self.trace = Trace(virtual_clock)
        super().__init__(self.trace)
        network = FaultyNetwork(
            virtual_clock, rng, pool_settings.HEARTBEAT_S, rng.choice((1 << 20, 1 << 20, 1 << 12))
        )
        slowest_s = rng.choice((0.002, 0.002, 0.05, 0.05, 1.5, 1.5, 10.0))
        self._deadline = FAULT_PHASE_S + MAX_DRAINING_S + MAX_DISK_WAITS * slowest_s
        environment = Environment(
            virtual_clock,
            network,
            self,
            rng.choice(pool_settings.EPOCHS),
            seed,
            lambda: slowest_s * rng.random() ** 4,
        )
        self.pool = SimulatedPool(environment, pool_settings.random_configs(rng), tick_s=1.0)
        self.trace.add(
            "trial", f"the pool has {self.pool.schedd.config.text('POLICIES') or 'its usual policy'}"
        )
        self._users = Users(self.pool, rng, self)
        self._injector = FaultInjector(self.pool, network, rng, self._users, self.trace)
        self.pool.schedd.disk.surviving_bytes = lambda size: rng.choice((0, size, rng.randint(0, size)))
        # With tiny slices, every submission and command takes several steps, and a crash can divide them.
        self.pool.schedd.jobs_per_slice = (self.pool.schedd.jobs_per_slice, 2, 1)[seed % 3]
        for columns in self.pool.schedd.store.columns.values():
            columns.block_size = 8
        # A long delay lets more crashes fall between a run's start or end and its commit.
        self.pool.schedd.commit_delay_s = (0.02, 0.5)[seed % 2]
        for daemon in self.pool.daemons:
            daemon.uptime_s = 1e5 * rng.random()

    def run(self) -> None:
        self._plan_fault_phase()
        self.pool.start()
        self._virtual_clock.run_until(FAULT_PHASE_S)
        self._injector.heal()
        self._drain()
        self.check_end()

    def on_step(self, daemon: SimulatedShell, events: Sequence[Event], actions: Sequence[Action]) -> None:
        super().on_step(daemon, events, actions)
        self._injector.on_step(daemon, actions)

    def on_exit(self, daemon: SimulatedShell, orderly: bool) -> None:
        super().on_exit(daemon, orderly)
        self._injector.on_exit(daemon)

    def _plan_fault_phase(self) -> None:
        users = self._users
        jobs: dict[str, Task] = {kind: partial(self._submit, kind) for kind in JOB_KINDS}
        commands: dict[str, Task] = {action: partial(users.act, action) for action in ACTIONS}
        commands |= {"edit": users.edit, "pause a queue": users.pause_queue, "drain": users.drain}
        commands["edit short jobs"] = users.edit_short_jobs
        self._schedule_randomly(
            self._choose(jobs, 3, favoured=("DAG", "short", "max_materialize")), 5, 0.7 * FAULT_PHASE_S
        )
        self._schedule_randomly(self._choose(commands, 4), 10, FAULT_PHASE_S)
        self._schedule_randomly(
            self._choose(self._injector.kinds, 4, favoured=("crash point", "crash point", "partition")),
            10,
            FAULT_PHASE_S,
        )

    def _choose(
        self, choices: Mapping[str, Task], max_count: int, favoured: Sequence[str] = ()
    ) -> list[Task]:
        """The tasks that the focus names, or else a random few."""
        names = [name for name in choices if name in self._focus]
        names = names or self._rng.sample([*choices, *favoured], self._rng.randint(1, max_count))
        return [choices[name] for name in names]

    def _schedule_randomly(self, tasks: Sequence[Task], max_count: int, within_s: float) -> None:
        """Schedule random tasks at random times."""
        for _ in range(self._rng.randint(max_count // 2, max_count) * self._rng.choice((1, 1, 1, 3))):
            self._virtual_clock.at(within_s * self._rng.random(), self._rng.choice(tasks))

    def _submit(self, kind: str) -> None:
        self.trace.add("trial", f"someone submits jobs of the kind '{kind}'")
        self._users.submit(kind)

    def _drain(self) -> None:
        pool, is_clock_settled = self.pool, False
        while leftovers := self._leftovers():
            if self._virtual_clock.now > self._deadline:
                raise Violation("progress", f"long after healing, there is still {leftovers}")
            if (pool.collector.offset_s or pool.schedd.clock_error_s) and not is_clock_settled:
                is_clock_settled = True  # Jobs may wait for a time from before the clock was set back.
                later = SetClock(to=pool_settings.MONDAY_NOON + LATER_THAN_ANY_JUMP_S)
                self._users.request(pool.collector, pool_settings.ADMINISTRATOR, later)
            if pool.schedd.is_up and not self._users.waiting:
                self._users.unblock_jobs()
            self._virtual_clock.run_until(self._virtual_clock.now + POLL_INTERVAL_S)

    def _leftovers(self) -> str:
        """Describe what keeps the pool from being idle and empty, or return an empty string."""
        pool = self.pool
        if self._users.waiting or not all(daemon.is_up for daemon in pool.daemons):
            return "a daemon that does not answer"
        components = pool.schedd.core.components
        found = [f"job {job.id}, {job.status.name.lower()}" for job in components.queue]
        found += (f"cluster {number}" for number in components.queue.clusters if not found)
        found += (f"the schedd's claim {claim}" for claim in components.claims.by_id)
        stored = pool.schedd.store.load()
        found += ["an event on its way to a log"] * bool(stored.batches) + ["unsent mail"] * bool(
            stored.notices
        )
        for node in pool.nodes:
            found += (f"{key.run} on {node.address}" for key in (*node.processes, *node.results))
            found += [f"a claim on {node.address}"] * node.core.node.claimed
        pool_state = pool.negotiator.core.pool_state
        found += (f"the negotiator's claim {claim}" for claim in pool_state.claims)
        found += (f"the negotiator's request {request}" for _, request in pool_state.requests)
        found += (
            f"a wrong view of {node.address}"
            for node in pool.nodes
            if not _negotiator_is_current(node, pool_state)
        )
        return "; ".join(found)


def _negotiator_is_current(node: StartdHost, pool_state: PoolState) -> bool:
    """Whether the negotiator has the node's idle slots as they are, and on offer."""
    seen, slots = pool_state.slots.of_node(node.address), node.core.node.slots
    return seen.keys() == slots.keys() and all(
        seen[name].bit & pool_state.slots.free
        and all(seen[name].ad[key] == slot.ad[key] for key in _COMPARED_ATTRIBUTES)
        for name, slot in slots.items()
    )
