"""What goes wrong: weather on the network, partitions, crashes, restarts and jumps of the clock."""

from collections.abc import Sequence
from functools import partial
from random import Random

from roost.daemons.schedd.effects import DropJobFiles, PackInputs, SaveOutputs, WriteLogs
from roost.daemons.startd.effects import Execute, SaveResult
from roost.protocol.core import Action, Reconfigured, Send, Shutdown
from roost.protocol.messages.claims import ClaimGranted, ReleaseRun, RequestClaim, RunEnded, StartRun, StopRun
from roost.protocol.messages.matchmaking import Matches
from roost.protocol.messages.requests import Acted, SetClock, Submitted
from roost.transfer.log_append import EVENT_END

from ..daemons.shell import SimulatedShell
from ..network.faulty import FaultRates, FaultyNetwork
from ..pool import SimulatedPool
from ..virtual_time import Task
from . import pool_settings
from .story import Story
from .users import Users

MAX_PARTITION_S = 25.0
"""Longer than most leases, and than the silence that ends a session."""
MAX_ABSENCE_S = 20.0
MAX_FUSE = 25

_DELICATE = (
    *(
        Submitted,
        Acted,
        Matches,
        RequestClaim,
        ClaimGranted,
        PackInputs,
        StartRun,
        Execute,
        RunEnded,
        SaveResult,
    ),
    *(SaveOutputs, ReleaseRun, DropJobFiles, WriteLogs, StopRun),
)
"""Messages and actions that mark the turning points of a job's life."""
_FOREIGN_EVENT = b"008 (000.000.000) 2027-01-01 00:00:00 From another program" + EVENT_END


class FaultInjector:
    def __init__(
        self, world: SimulatedPool, network: FaultyNetwork, dice: Random, users: Users, story: Story
    ) -> None:
        self.kinds: dict[str, Task] = {
            "weather": self._change_weather,
            "partition": self._partition,
            "crash": self._crash,
            "crash within a step": self._light_fuse,
            "ambush": self._lay_ambush,
            "restart": self._restart,
            "reconfiguration": self._reconfigure,
            "clock jump": self._jump_clock,
            "a machine's clock steps": self._step_own_clock,
            "failing transfers": self._spoil_transfers,
            "failing logs": self._fail_log_writes,
            "a log is changed": self._change_log,
        }
        self._world = world
        self._network = network
        self._dice = dice
        self._users = users
        self._tell = partial(story.add, "fate")
        self._is_healed = False
        self._ambushes: list[type] = []

    def on_step(self, daemon: SimulatedShell, actions: Sequence[Action]) -> None:
        """Spring an ambush: the daemon crashes somewhere among these actions."""
        for action in actions if self._ambushes else ():
            if (kind := type(action.message if isinstance(action, Send) else action)) in self._ambushes:
                self._ambushes.remove(kind)
                daemon.fuse = self._dice.randint(0, len(actions))
                return

    def on_exit(self, daemon: SimulatedShell) -> None:
        """The master brings it back, mostly at once."""
        absence_s = 0.01 + (0 if self._is_healed else MAX_ABSENCE_S * self._dice.random() ** 4)
        self._world.virtual_clock.after(absence_s, partial(self._revive, daemon))

    def heal(self) -> None:
        self._tell("all is well from here on")
        self._is_healed = True
        self._ambushes.clear()
        self._network.heal()
        self._world.schedd.disk.fails = self._world.schedd.disk.refuses = bool
        for daemon in self._world.daemons:
            daemon.fuse = None
            self._revive(daemon)

    def _revive(self, daemon: SimulatedShell) -> None:
        if not daemon.is_up:
            self._tell(f"{daemon.address} starts")
            if not self._is_healed and self._dice.random() < 0.15:
                daemon.fuse = self._dice.randrange(MAX_FUSE)  # It may crash again as it recovers.
            daemon.start()

    def _victim(self) -> SimulatedShell:
        """The schedd has the most to lose."""
        return self._dice.choice([self._world.schedd] * 2 + self._world.daemons)

    def _change_weather(self) -> None:
        chances = (round(self._dice.choice((0, 0.6)) * self._dice.random(), 2) for _ in range(3))
        loss, repeat, lateness = chances
        self._network.fault_rates = FaultRates(loss, repeat, lateness, self._dice.choice((0.05, 1.0, 15.0)))
        self._tell(str(self._network.fault_rates))

    def _partition(self) -> None:
        dice, one = self._dice, self._victim().address
        rest = [daemon.address for daemon in self._world.daemons if daemon.address != one]
        span_s, clogged = MAX_PARTITION_S * dice.random(), dice.random() < 0.4
        for other in rest if dice.random() < 0.5 else dice.sample(rest, 2):
            ways = [(one, other), (other, one)]
            for sender, receiver in ways if dice.random() < 0.6 else dice.sample(ways, 1):
                self._network.cut(sender, receiver, self._world.virtual_clock.now + span_s, clogged)
                self._tell(f"{sender} to {receiver} is {'clogged' if clogged else 'cut'} for {span_s:.1f} s")

    def _crash(self) -> None:
        if (daemon := self._victim()).is_up:
            daemon.end()

    def _light_fuse(self) -> None:
        self._victim().fuse = self._dice.randrange(MAX_FUSE)

    def _lay_ambush(self) -> None:
        self._ambushes.append(self._dice.choice(_DELICATE))

    def _restart(self) -> None:
        if (daemon := self._victim()).is_up:
            daemon.post(Shutdown())

    def _reconfigure(self) -> None:
        if (daemon := self._victim()).is_up:
            blueprint = pool_settings.any_blueprint(self._dice)
            configs = [blueprint.collector, blueprint.negotiator, blueprint.schedd, *blueprint.nodes]
            daemon.config = configs[self._world.daemons.index(daemon)]
            daemon.post(Reconfigured(daemon.config))

    def _spoil_transfers(self) -> None:
        chance = self._dice.choice((0.0, 0.1, 0.5))
        self._tell(f"{chance:.0%} of transfers fail")
        self._world.schedd.disk.fails = lambda: self._dice.random() < chance

    def _fail_log_writes(self) -> None:
        chance = self._dice.choice((0.0, 0.2, 0.9))
        self._tell(f"{chance:.0%} of writes to logs fail")
        self._world.schedd.disk.refuses = lambda: self._dice.random() < chance

    def _change_log(self) -> None:
        disk = self._world.schedd.disk
        if paths := [path for path, log in disk.logs.items() if log.endswith(EVENT_END)]:
            path = self._dice.choice(paths)
            if self._dice.random() < 0.5:
                self._tell(f"{path} is replaced by a copy")
                disk.replace_log(path, bytes(disk.logs[path]))
            else:
                self._tell(f"another program appends to {path}")
                disk.logs[path] += _FOREIGN_EVENT

    def _step_own_clock(self) -> None:
        """Nobody is told. If the daemon then restarts, its links' epochs may even go back."""
        daemon = self._victim()
        daemon.error_s += (leap_s := self._dice.uniform(-100, 100))
        self._tell(f"the clock of {daemon.address} steps by {leap_s:.1f} s")

    def _jump_clock(self) -> None:
        leap_s = self._dice.choice((-3600, -70, -5, 5, 70, 3600, 86_400)) * self._dice.random()
        self._users.request(self._world.collector, pool_settings.ADMINISTRATOR, SetClock(advance_s=leap_s))
