"""One run: a while of work amid faults, then healing, after which the queue must drain.

Each seed takes only some kinds of job, command and mishap, so that those it has meet each other often.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from ...protocol.requests import SetClock
from ..agenda import Agenda
from ..daemon import Daemon
from ..packets import Packets
from ..surroundings import Surroundings
from ..world import World
from . import rules
from .invariants import Invariants, Violation
from .mishaps import Mishaps
from .story import Story
from .users import ACTIONS, KINDS, Users

T = TypeVar("T")

STORM_S = 35.0
LOOK_EVERY_S = 2.0
MOST_DRAINING_S = 900.0
LATER_THAN_ANY_JUMP_S = 30 * 86_400


class Outcome(NamedTuple):
    seed: int
    failure: Exception | None
    """A Violation, or whatever a core raised."""
    story: Story


def run_trial(seed: int) -> Outcome:
    trial = _Trial(seed)
    try:
        trial.run()
    except Exception as failure:
        return Outcome(seed, failure, trial.story)
    finally:
        trial.world.close()
    return Outcome(seed, None, trial.story)


class _Trial(Invariants):
    def __init__(self, seed: int) -> None:
        random.seed(seed)  # That of the ClassAd function.
        self._dice = dice = random.Random(seed)
        self._agenda = agenda = Agenda()
        self.story = Story(agenda)
        super().__init__(self.story)
        network = Packets(agenda, dice, rules.HEARTBEAT_S, dice.choice((1 << 20, 1 << 20, 1 << 12)))
        slowest_s = dice.choice((0.002, 0.05, 1.5))
        around = Surroundings(
            agenda, network, self, rules.EPOCH, seed, lambda: slowest_s * dice.random() ** 4
        )
        policies = tuple(name for name in rules.POLICIES if dice.random() < 0.25)
        self.story.add("fate", f"the pool has {', '.join(policies) or 'its usual policy'}")
        self.world = World(around, rules.blueprint(policies), tick_s=1.0)
        self._users = Users(self.world, dice, self)
        self._mishaps = Mishaps(self.world, network, dice, self._users, self.story)
        self.world.schedd.disk.surviving = lambda size: dice.choice((0, size, dice.randint(0, size)))
        for daemon in self.world.daemons:
            daemon.uptime_s = 1e5 * dice.random()

    def run(self) -> None:
        self._plan_storm()
        self.world.start()
        self._agenda.run_until(STORM_S)
        self._mishaps.heal()
        self._drain()
        self.check_end()

    def on_exit(self, daemon: Daemon, orderly: bool) -> None:
        super().on_exit(daemon, orderly)
        self._mishaps.on_exit(daemon)

    def _plan_storm(self) -> None:
        users = self._users
        commands: list[Callable[[], None]] = [partial(users.act, action) for action in ACTIONS]
        commands += [users.edit, users.pause_queue, users.drain]
        self._scatter(
            [partial(self._submit, kind) for kind in self._some([*KINDS, "DAG", "short"], 3)],
            5,
            0.7 * STORM_S,
        )
        self._scatter(self._some(commands, 4), 10, STORM_S)
        self._scatter(self._some(list(self._mishaps.kinds.values()), 4), 10, STORM_S)

    def _some(self, choices: Sequence[T], most: int) -> list[T]:
        return self._dice.sample(choices, self._dice.randint(1, most))

    def _scatter(self, tasks: Sequence[Callable[[], None]], most: int, within_s: float) -> None:
        for _ in range(self._dice.randint(most // 2, most)):
            self._agenda.at(within_s * self._dice.random(), self._dice.choice(tasks))

    def _submit(self, kind: str) -> None:
        self.story.add("fate", f"someone submits jobs of the kind '{kind}'")
        self._users.submit(kind)

    def _drain(self) -> None:
        world, is_clock_settled = self.world, False
        while leftovers := self._leftovers():
            if self._agenda.now > STORM_S + MOST_DRAINING_S:
                raise Violation("progress", f"long after healing, there is still {leftovers}")
            if world.collector.offset_s and not is_clock_settled:
                is_clock_settled = True  # Jobs may wait for a time from before the clock was set back.
                later = SetClock(to=rules.EPOCH + LATER_THAN_ANY_JUMP_S)
                self._users.request(world.collector, rules.ADMINISTRATOR, later)
            if world.schedd.is_up and not self._users.waiting:
                self._users.undo_what_blocks()
            self._agenda.run_until(self._agenda.now + LOOK_EVERY_S)

    def _leftovers(self) -> str:
        world = self.world
        if self._users.waiting or not all(daemon.is_up for daemon in world.daemons):
            return "a daemon that does not answer"
        parts = world.schedd.core.parts
        found = [f"job {job.id}, {job.status.name.lower()}" for job in parts.queue]
        found += (f"cluster {number}" for number in parts.queue.clusters if not found)
        found += (f"the schedd's claim {claim}" for claim in parts.claims.by_id)
        found += ["an event on its way to a log"] * parts.journal.is_writing
        for node in world.nodes:
            found += (f"{key.run} on {node.address}" for key in (*node.processes, *node.results))
            found += [f"a claim on {node.address}"] * node.core.node.claimed
        return "; ".join(found)
