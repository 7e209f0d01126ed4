"""Fault injection: packet loss, partitions, crashes, restarts, failing disks and clock jumps."""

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
from .trace import Trace
from .users import Users

MAX_PARTITION_S = 25.0
"""A partition may last longer than most leases, and than the silence that ends a session."""
MAX_DOWNTIME_S = 20.0
MAX_ACTIONS_BEFORE_CRASH = 25

_CRASH_POINTS = (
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
"""The messages and actions at which a job changes state, where a crash is likeliest to do harm."""
_FOREIGN_EVENT = b"008 (000.000.000) 2027-01-01 00:00:00 From another program" + EVENT_END


class FaultInjector:
    """Injects faults into a simulated pool. `kinds` maps each fault's name to the task that causes it."""

    def __init__(
        self, pool: SimulatedPool, network: FaultyNetwork, rng: Random, users: Users, trace: Trace
    ) -> None:
        self.kinds: dict[str, Task] = {
            "packet faults": self._change_fault_rates,
            "partition": self._partition,
            "crash": self._crash,
            "crash within a step": self._crash_within_step,
            "crash point": self._arm_crash_point,
            "restart": self._restart,
            "reconfiguration": self._reconfigure,
            "clock jump": self._jump_clock,
            "a machine's clock steps": self._step_machine_clock,
            "failing transfers": self._fail_transfers,
            "failing logs": self._fail_log_writes,
            "a log is changed": self._change_log,
        }
        self._pool = pool
        self._network = network
        self._rng = rng
        self._users = users
        self._record = partial(trace.add, "trial")
        self._is_healed = False
        self._armed_crash_points: list[type] = []

    def on_step(self, daemon: SimulatedShell, actions: Sequence[Action]) -> None:
        """If one of these actions is an armed crash point, crash the daemon somewhere among them."""
        for action in actions if self._armed_crash_points else ():
            if (
                kind := type(action.message if isinstance(action, Send) else action)
            ) in self._armed_crash_points:
                self._armed_crash_points.remove(kind)
                daemon.crash_after_actions = self._rng.randint(0, len(actions))
                return

    def on_exit(self, daemon: SimulatedShell) -> None:
        """Restart the daemon as the master would, usually after a short time."""
        downtime_s = 0.01 + (0 if self._is_healed else MAX_DOWNTIME_S * self._rng.random() ** 4)
        self._pool.virtual_clock.after(downtime_s, partial(self._start_if_down, daemon))

    def heal(self) -> None:
        """End all faults, and start the daemons that are down."""
        self._record("the faults end")
        self._is_healed = True
        self._armed_crash_points.clear()
        self._network.heal()
        self._pool.schedd.disk.transfer_fails = self._pool.schedd.disk.log_write_fails = bool
        for daemon in self._pool.daemons:
            daemon.crash_after_actions = None
            self._start_if_down(daemon)

    def _start_if_down(self, daemon: SimulatedShell) -> None:
        if not daemon.is_up:
            self._record(f"{daemon.address} starts")
            if not self._is_healed and self._rng.random() < 0.15:
                daemon.crash_after_actions = self._rng.randrange(
                    MAX_ACTIONS_BEFORE_CRASH
                )  # It may crash again as it recovers.
            daemon.start()

    def _pick_daemon(self) -> SimulatedShell:
        """Pick a daemon. The schedd is the likeliest, because it has the most state to lose."""
        return self._rng.choice([self._pool.schedd] * 2 + self._pool.daemons)

    def _change_fault_rates(self) -> None:
        chances = (round(self._rng.choice((0, 0.6)) * self._rng.random(), 2) for _ in range(3))
        loss, repeat, lateness = chances
        self._network.fault_rates = FaultRates(loss, repeat, lateness, self._rng.choice((0.05, 1.0, 15.0)))
        self._record(str(self._network.fault_rates))

    def _partition(self) -> None:
        rng, one = self._rng, self._pick_daemon().address
        rest = [daemon.address for daemon in self._pool.daemons if daemon.address != one]
        span_s, buffered = MAX_PARTITION_S * rng.random(), rng.random() < 0.4
        for other in rest if rng.random() < 0.5 else rng.sample(rest, 2):
            ways = [(one, other), (other, one)]
            for sender, receiver in ways if rng.random() < 0.6 else rng.sample(ways, 1):
                self._network.cut(sender, receiver, self._pool.virtual_clock.now + span_s, buffered)
                self._record(
                    f"{sender} to {receiver} is {'buffered' if buffered else 'cut'} for {span_s:.1f} s"
                )

    def _crash(self) -> None:
        if (daemon := self._pick_daemon()).is_up:
            daemon.end()

    def _crash_within_step(self) -> None:
        self._pick_daemon().crash_after_actions = self._rng.randrange(MAX_ACTIONS_BEFORE_CRASH)

    def _arm_crash_point(self) -> None:
        self._armed_crash_points.append(self._rng.choice(_CRASH_POINTS))

    def _restart(self) -> None:
        if (daemon := self._pick_daemon()).is_up:
            daemon.post(Shutdown())

    def _reconfigure(self) -> None:
        if (daemon := self._pick_daemon()).is_up:
            configs = pool_settings.random_configs(self._rng)
            by_daemon = [configs.collector, configs.negotiator, configs.schedd, *configs.nodes]
            daemon.config = by_daemon[self._pool.daemons.index(daemon)]
            daemon.post(Reconfigured(daemon.config))

    def _fail_transfers(self) -> None:
        chance = self._rng.choice((0.0, 0.1, 0.5))
        self._record(f"{chance:.0%} of transfers fail")
        self._pool.schedd.disk.transfer_fails = lambda: self._rng.random() < chance

    def _fail_log_writes(self) -> None:
        chance = self._rng.choice((0.0, 0.2, 0.9))
        self._record(f"{chance:.0%} of writes to logs fail")
        self._pool.schedd.disk.log_write_fails = lambda: self._rng.random() < chance

    def _change_log(self) -> None:
        disk = self._pool.schedd.disk
        if paths := [path for path, log in disk.logs.items() if log.endswith(EVENT_END)]:
            path = self._rng.choice(paths)
            if self._rng.random() < 0.5:
                self._record(f"{path} is replaced by a copy")
                disk.replace_log(path, bytes(disk.logs[path]))
            else:
                self._record(f"another program appends to {path}")
                disk.logs[path] += _FOREIGN_EVENT

    def _step_machine_clock(self) -> None:
        """Step one machine's clock without telling its daemon. A restart may then lower its links' epochs."""
        daemon = self._pick_daemon()
        daemon.clock_error_s += (jump_s := self._rng.uniform(-100, 100))
        self._record(f"the clock of {daemon.address} steps by {jump_s:.1f} s")

    def _jump_clock(self) -> None:
        jump_s = self._rng.choice((-3600, -70, -5, 5, 70, 3600, 86_400)) * self._rng.random()
        self._users.request(self._pool.collector, pool_settings.ADMINISTRATOR, SetClock(advance_s=jump_s))
