"""One run: a while of work amid faults, then healing, after which the queue must drain.

Each seed takes only some kinds of job, command and mishap, so that those it has meet each other often.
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
from .story import Story
from .users import ACTIONS, KINDS, Users

STORM_S = 35.0
LOOK_EVERY_S = 2.0
MAX_DRAINING_S = 900.0
LATER_THAN_ANY_JUMP_S = 30 * 86_400

_SEEN = ("State", "Cpus", "Memory", "Requirements")


class TrialResult(NamedTuple):
    seed: int
    failure: Exception | None
    """A Violation, or whatever a core raised."""
    story: Story


def run_trial(seed: int, focus: Collection[str] = ()) -> TrialResult:
    """`focus` names kinds of job, command or mishap, which are then taken in place of the seed's choice."""
    trial = _Trial(seed, focus)
    try:
        trial.run()
    except Exception as failure:
        return TrialResult(seed, failure, trial.story)
    finally:
        trial.world.close()
    return TrialResult(seed, None, trial.story)


class _Trial(Invariants):
    def __init__(self, seed: int, focus: Collection[str]) -> None:
        self._focus = focus
        random.seed(seed)  # That of the ClassAd function.
        self._dice = dice = random.Random(seed)
        self._virtual_clock = virtual_clock = VirtualClock()
        self.story = Story(virtual_clock)
        super().__init__(self.story)
        network = FaultyNetwork(
            virtual_clock, dice, pool_settings.HEARTBEAT_S, dice.choice((1 << 20, 1 << 20, 1 << 12))
        )
        slowest_s = dice.choice((0.002, 0.002, 0.05, 0.05, 1.5, 1.5, 10.0))
        around = Environment(
            virtual_clock,
            network,
            self,
            dice.choice(pool_settings.EPOCHS),
            seed,
            lambda: slowest_s * dice.random() ** 4,
        )
        self.world = SimulatedPool(around, pool_settings.any_blueprint(dice), tick_s=1.0)
        self.story.add(
            "fate", f"the pool has {self.world.schedd.config.text('POLICIES') or 'its usual policy'}"
        )
        self._users = Users(self.world, dice, self)
        self._mishaps = FaultInjector(self.world, network, dice, self._users, self.story)
        self.world.schedd.disk.surviving = lambda size: dice.choice((0, size, dice.randint(0, size)))
        for daemon in self.world.daemons:
            daemon.uptime_s = 1e5 * dice.random()

    def run(self) -> None:
        self._plan_storm()
        self.world.start()
        self._virtual_clock.run_until(STORM_S)
        self._mishaps.heal()
        self._drain()
        self.check_end()

    def on_step(self, daemon: SimulatedShell, events: Sequence[Event], actions: Sequence[Action]) -> None:
        super().on_step(daemon, events, actions)
        self._mishaps.on_step(daemon, actions)

    def on_exit(self, daemon: SimulatedShell, orderly: bool) -> None:
        super().on_exit(daemon, orderly)
        self._mishaps.on_exit(daemon)

    def _plan_storm(self) -> None:
        users = self._users
        jobs: dict[str, Task] = {kind: partial(self._submit, kind) for kind in KINDS}
        commands: dict[str, Task] = {action: partial(users.act, action) for action in ACTIONS}
        commands |= {"edit": users.edit, "pause a queue": users.pause_queue, "drain": users.drain}
        commands["edit short jobs"] = users.edit_short_jobs
        self._scatter(self._some(jobs, 3, favoured=("DAG", "short", "max_materialize")), 5, 0.7 * STORM_S)
        self._scatter(self._some(commands, 4), 10, STORM_S)
        self._scatter(
            self._some(self._mishaps.kinds, 4, favoured=("ambush", "ambush", "partition")), 10, STORM_S
        )

    def _some(self, choices: Mapping[str, Task], most: int, favoured: Sequence[str] = ()) -> list[Task]:
        names = [name for name in choices if name in self._focus]
        names = names or self._dice.sample([*choices, *favoured], self._dice.randint(1, most))
        return [choices[name] for name in names]

    def _scatter(self, tasks: Sequence[Task], most: int, within_s: float) -> None:
        for _ in range(self._dice.randint(most // 2, most) * self._dice.choice((1, 1, 1, 3))):
            self._virtual_clock.at(within_s * self._dice.random(), self._dice.choice(tasks))

    def _submit(self, kind: str) -> None:
        self.story.add("fate", f"someone submits jobs of the kind '{kind}'")
        self._users.submit(kind)

    def _drain(self) -> None:
        world, is_clock_settled = self.world, False
        while leftovers := self._leftovers():
            if self._virtual_clock.now > STORM_S + MAX_DRAINING_S:
                raise Violation("progress", f"long after healing, there is still {leftovers}")
            if (world.collector.offset_s or world.schedd.error_s) and not is_clock_settled:
                is_clock_settled = True  # Jobs may wait for a time from before the clock was set back.
                later = SetClock(to=pool_settings.MONDAY_NOON + LATER_THAN_ANY_JUMP_S)
                self._users.request(world.collector, pool_settings.ADMINISTRATOR, later)
            if world.schedd.is_up and not self._users.waiting:
                self._users.undo_what_blocks()
            self._virtual_clock.run_until(self._virtual_clock.now + LOOK_EVERY_S)

    def _leftovers(self) -> str:
        world = self.world
        if self._users.waiting or not all(daemon.is_up for daemon in world.daemons):
            return "a daemon that does not answer"
        components = world.schedd.core.components
        found = [f"job {job.id}, {job.status.name.lower()}" for job in components.queue]
        found += (f"cluster {number}" for number in components.queue.clusters if not found)
        found += (f"the schedd's claim {claim}" for claim in components.claims.by_id)
        found += ["an event on its way to a log"] * bool(world.schedd.store.load().batches)
        for node in world.nodes:
            found += (f"{key.run} on {node.address}" for key in (*node.processes, *node.results))
            found += [f"a claim on {node.address}"] * node.core.node.claimed
        pool_state = world.negotiator.core.pool_state
        found += (f"the negotiator's claim {claim}" for claim in pool_state.claims)
        found += (f"the negotiator's request {request}" for _, request in pool_state.requests)
        found += (f"a wrong view of {node.address}" for node in world.nodes if not _is_seen(node, pool_state))
        return "; ".join(found)


def _is_seen(node: StartdHost, pool_state: PoolState) -> bool:
    """Whether the negotiator has the node's idle slots as they are, and on offer."""
    seen, slots = pool_state.slots.of_node(node.address), node.core.node.slots
    return seen.keys() == slots.keys() and all(
        seen[name].bit & pool_state.slots.free and all(seen[name].ad[key] == slot.ad[key] for key in _SEEN)
        for name, slot in slots.items()
    )
