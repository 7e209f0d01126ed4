"""The startd's core: events and the time in, actions out.

Timers come before events in each step, so a lease that has run out is never renewed by what arrives late.
An ended run's result is kept, and sent again in each session, until its schedd releases it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from math import isclose
from signal import NSIG

from roost.classads import Reads
from roost.config import Config
from roost.matching.clock import CLOCK_ATTRIBUTES
from roost.protocol.addresses import COLLECTOR, Address, Role
from roost.protocol.core import (
    NEVER,
    Accepts,
    Action,
    ClockChanged,
    Connected,
    Dial,
    Event,
    Exit,
    Hangup,
    Heard,
    Log,
    Lost,
    Now,
    Received,
    Reconfigured,
    Shutdown,
)
from roost.protocol.messages.claims import (
    ChirpAnswer,
    Ending,
    NodeState,
    PauseRun,
    PeekRun,
    ReleaseClaim,
    ReleaseRun,
    RequestClaim,
    RunCheckpointed,
    RunEnded,
    RunPaused,
    RunPeeked,
    RunStarted,
    RunUpdate,
    StartRun,
    StopRun,
    ToStartd,
)
from roost.protocol.messages.common import Message, RunId
from roost.protocol.messages.requests import Drain

from .claims import machine_policy
from .claims.claims import SlotClaims
from .claims.phases import SlotClaimPhase
from .claims.runs import ActiveRuns
from .claims.state import ScheddPeer, SlotRun
from .effects import (
    AnswerChirp,
    CronPublished,
    DeleteResult,
    DiskIsShort,
    Leaving,
    MachineFacts,
    MachineMeasured,
    PeekFile,
    RunKey,
    RunReported,
    SaveResult,
)
from .node.advertiser import PACES_PER_UPDATE
from .node.node import ExecuteNode
from .node.settings import NodeSettings
from .step import StartdStep

SAVE_RESULT_AFTER_S = 1.0
RESULT_EXPIRY_S = 7 * 24 * 3600.0
SHUTDOWN_VACATE_S = 2.0
SHUTDOWN_RELEASE_S = 1.0


class Startd:
    """The startd's core: it grants claims, tracks runs and applies the machine's policy, with no I/O."""

    accepts: Accepts = {Role.SCHEDD: ToStartd, Role.COLLECTOR: Drain}

    def __init__(
        self,
        config: Config,
        facts: MachineFacts | None = None,
        kept: Iterable[tuple[Address, RunEnded]] = (),
        schedds: Iterable[Address] = (),
    ) -> None:
        """Raises UserError for settings that no node could run on.

        `kept` is what `SaveResult` put on disk and `DeleteResult` has not deleted.
        `schedds` are those that the last process served: they are told at once that its jobs are gone, not
        at their next heartbeat.
        """
        self._facts = facts or MachineFacts()
        self._step = step = StartdStep()
        self.node = ExecuteNode(step, NodeSettings(config, self._facts))
        self._runs = ActiveRuns(step, self.node)
        self._claims = SlotClaims(step, self.node, self._runs)
        self._schedds = {address: ScheddPeer(address) for address in schedds}
        self._disconnected: dict[Address, ScheddPeer] = {}
        self._stopping = False
        for address, result in kept:
            self._schedd(address).results[result.run] = result

    @property
    def wake_at(self) -> float:
        return self._step.wake_at

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        step = self._step
        step.now, step.actions = now, []
        if not self.node.slots:
            self._open()
        self.node.update_clock()
        step.run_due_timers()
        for event in events:
            self._apply(event)
        self._hang_up_on_disconnected()
        self._schedule_policy_check()
        self.node.advertiser.end_step()
        if self._stopping:
            self._exit_when_done()
        return step.actions

    def validate(self) -> None:
        """Raise AssertionError if an invariant is broken."""
        for slot in self.node.configured:
            family = [slot, *slot.children.values()]
            for name, planned in slot.spec.resources.amounts.items():
                amounts = [member.amounts[name] for member in family]
                assert min(amounts) >= 0, f"{slot.name} is short of {name}"
                assert isclose(sum(amounts), planned), f"{slot.name} has lost track of its {name}"
            for name, ids in slot.spec.resources.devices.items():
                assert Counter(i for member in family for i in member.devices[name]) == Counter(ids)
            assert all(child.claim for child in slot.children.values()), (
                f"{slot.name} has an unclaimed dynamic slot"
            )
        claims = [slot.claim for slot in self.node.slots.values() if slot.claim]
        assert len(claims) == self.node.claimed
        assert {claim.active for claim in claims} - {None} == set(self._runs)
        for claim in claims:
            assert claim.is_open == (claim.schedd.claims.get(claim.id) is claim)
            expected = (
                (SlotClaimPhase.BUSY, SlotClaimPhase.CLOSING) if claim.active else (SlotClaimPhase.IDLE,)
            )
            assert claim.phase in expected, f"claim {claim.id} is stuck"
            assert claim.schedd.connected or not claim.is_open, f"claim {claim.id} has outlived its session"
        known = {run for schedd in self._schedds.values() for run in schedd.runs.values()}
        assert known == set(self._runs)

    def _open(self) -> None:
        self.node.open()
        self._step.actions += map(Dial, [COLLECTOR, *self._schedds])
        for schedd in self._schedds.values():
            for run in schedd.results:
                self._schedule_expiry(schedd, run)

    def _apply(self, event: Event) -> None:
        match event:
            case RunReported(schedd=address, message=message):
                self._on_report(self._schedds[address], message.run, message)
            case Received(message=Drain() as drain):
                self._on_drain(drain)
            case Received(peer=peer, message=message):
                if (schedd := self._schedds.get(peer)) and schedd.connected:
                    self._on_schedd_message(schedd, message)
            case Heard(peer=peer, pace_s=pace_s) if peer == COLLECTOR:
                self.node.advertiser.pace_s = pace_s
            case Heard(peer=peer, confirmed_at=confirmed_at, pace_s=pace_s):
                schedd = self._schedd(peer)
                schedd.confirmed_at, schedd.pace_s = max(schedd.confirmed_at, confirmed_at), pace_s
            case Connected(peer=peer) | Lost(peer=peer) if peer == COLLECTOR:
                self.node.advertiser.connected = isinstance(event, Connected)
                self.node.advertise_all()
            case Connected(peer=peer):
                self._on_connected(self._schedd(peer))
            case Lost(peer=peer):
                self._end_session(self._schedd(peer))
            case _:
                self._on_machine_event(event)

    def _on_machine_event(self, event: Event) -> None:
        match event:
            case MachineMeasured():
                with self.node.advertiser.routine():
                    is_published = self.node.on_measurement(event)
                if is_published:
                    self._apply_policy()
            case CronPublished():
                self.node.on_cron_output(event)
                self._apply_policy()
            case DiskIsShort():
                self._runs.hold_largest_disk_user()
            case ClockChanged():
                self._apply_policy()
            case Reconfigured(config=config):
                self.node.apply_settings(NodeSettings(config, self._facts))
                if self.node.has_outdated_slots:
                    self._step.actions.append(Log("the slots will change once none is claimed"))
                self._apply_policy()
            case Shutdown():
                self._shut_down(machine_policy.SHUTTING_DOWN, SHUTDOWN_VACATE_S)
            case Leaving(reason, vacate_s):
                self._shut_down(reason, vacate_s)

    def _shut_down(self, reason: str, vacate_s: float) -> None:
        self._stopping, self._claims.refusal = True, reason
        self._close_all(reason)
        for run in self._runs:
            self._runs.evict(run, reason, within_s=vacate_s)

    def _schedd(self, address: Address) -> ScheddPeer:
        if (schedd := self._schedds.get(address)) is None:
            schedd = self._schedds[address] = ScheddPeer(address)
        return schedd

    def _on_connected(self, schedd: ScheddPeer) -> None:
        self._end_session(schedd)
        schedd.connected, schedd.node_ad = True, None
        del self._disconnected[schedd.address]
        self._step.actions.append(Dial(schedd.address))
        messages: list[Message | None] = [NodeState([*schedd.runs, *schedd.results])]
        for run in schedd.runs.values():
            messages += [run.started, *run.history]
        for message in filter(None, [*messages, *schedd.results.values()]):
            self._claims.send(schedd, message)

    def _end_session(self, schedd: ScheddPeer) -> None:
        schedd.connected = False
        self._disconnected[schedd.address] = schedd
        # Latest first, so that no slot is handed to a claim that is about to be closed.
        for claim in reversed(list(schedd.claims.values())):
            self._claims.close(claim, "")

    def _hang_up_on_disconnected(self) -> None:
        for schedd in [each for each in self._disconnected.values() if not (each.runs or each.results)]:
            del self._disconnected[schedd.address], self._schedds[schedd.address]
            self._step.actions.append(Hangup(schedd.address))

    def _on_schedd_message(self, schedd: ScheddPeer, message: Message) -> None:
        match message:
            case StartRun():
                self._claims.start(schedd, message)
            case ReleaseRun():
                self._delete_result(schedd, message.run)
            case RequestClaim():
                self._claims.request(schedd, message)
            case ReleaseClaim() if claim := schedd.claims.get(message.claim):
                self._claims.close(claim, "")
            case StopRun() if run := schedd.runs.get(message.run):
                signal = message.signal if message.signal in range(1, NSIG) else None
                self._runs.stop(run, "", signal, message.keep_state, request=message)
            case PauseRun() if run := schedd.runs.get(message.run):
                run.paused_by_schedd = message.paused
                self._runs.apply_pause(run)
            case ChirpAnswer():
                self._step.actions.append(AnswerChirp(schedd.address, message))
            case PeekRun():
                if (run := schedd.runs.get(message.run)) and run.started:
                    self._step.actions.append(PeekFile(run.key, message))
                else:
                    self._claims.send(schedd, RunPeeked(message.peek_id, 0, b"", "The job is not running."))

    def _on_report(self, schedd: ScheddPeer, run_id: RunId, message: Message) -> None:
        run = schedd.runs[run_id]
        if isinstance(message, RunEnded):
            self._on_ended(schedd, run, message)
            return
        if isinstance(message, RunPaused):
            message = run.record_pause(message, self._step.now.pool)
        elif isinstance(message, RunCheckpointed):
            message = run.record_checkpoint(message, self._step.now.pool)
        if isinstance(message, RunUpdate):
            self._send_usage(schedd, run, message)
            self._runs.on_usage(run, message)
            return
        self._claims.send(schedd, message)
        if isinstance(message, RunStarted):
            self._runs.on_started(run, message)
        elif isinstance(message, RunCheckpointed):
            self._claims.on_checkpoint(run)

    def _send_usage(self, schedd: ScheddPeer, run: SlotRun, report: RunUpdate) -> None:
        """Send a run's usage no more often than its schedd can take. The latest report waits its turn."""
        step, timer = self._step, ("usage", run)
        if step.now.steady < run.next_usage_at:
            step.at(run.next_usage_at, timer, partial(self._send_usage, schedd, run, report))
        else:
            run.next_usage_at = step.now.steady + PACES_PER_UPDATE * schedd.pace_s
            self._claims.send(schedd, report)

    def _on_ended(self, schedd: ScheddPeer, run: SlotRun, report: RunEnded) -> None:
        result = schedd.results[report.run] = self._runs.on_ended(run, report)
        self._claims.after_run(run)
        self._claims.send(schedd, result)
        if result.ending is Ending.DECLINED:
            self._delete_result(schedd, result.run)
        else:
            self._step.after(SAVE_RESULT_AFTER_S, run.key, partial(self._save_result, schedd, result))

    def _save_result(self, schedd: ScheddPeer, result: RunEnded) -> None:
        self._step.actions.append(SaveResult(schedd.address, result))
        self._schedule_expiry(schedd, result.run)

    def _schedule_expiry(self, schedd: ScheddPeer, run: RunId) -> None:
        self._step.after(
            RESULT_EXPIRY_S, RunKey(schedd.address, run), partial(self._delete_result, schedd, run)
        )

    def _delete_result(self, schedd: ScheddPeer, run: RunId) -> None:
        if schedd.results.pop(run, None) is not None:
            key = RunKey(schedd.address, run)
            self._step.cancel(key)
            self._step.actions.append(DeleteResult(key))

    def _on_drain(self, drain: Drain) -> None:
        is_over = drain.how == "cancel" or (drain.resume and not self.node.claimed)
        self.node.set_drain(None if is_over else drain)
        if not is_over:
            self._close_all(machine_policy.DRAINING)
        for run in self._runs:
            if drain.how == "fast":
                self._runs.stop(run, machine_policy.DRAINING, None)
            elif drain.how == "quick":
                self._runs.evict(run, machine_policy.DRAINING)
            else:
                self._runs.apply_policy(run)

    def _close_all(self, reason: str) -> None:
        for schedd in self._schedds.values():
            for claim in reversed(list(schedd.claims.values())):
                self._claims.close(claim, reason)

    def _apply_policy(self) -> None:
        self._step.cancel("policy")
        self.node.update_latches()
        self.node.update_idle_states(self.node.configured)
        for run in self._runs:
            self._runs.apply_policy(run)

    def _schedule_policy_check(self) -> None:
        """Set a timer only while some policy that is in force reads the time."""
        wait_s = self._seconds_until_change(self.node.idle_policy_reads)
        if self._runs:
            wait_s = min(wait_s, self._seconds_until_change(self.node.job_policy_reads))
        if wait_s == NEVER:
            self._step.cancel("policy")
        elif (at := self._step.now.steady + wait_s) < self._step.due_at("policy"):
            self._step.at(at, "policy", self._apply_policy)

    def _seconds_until_change(self, reads: Reads) -> float:
        wait_s = self.node.settings.policy_interval_s if reads.volatile or reads.opaque else NEVER
        if not CLOCK_ATTRIBUTES.isdisjoint(reads.own):
            wait_s = min(wait_s, max(60 - self._step.now.pool % 60, 0.001))
        return wait_s

    def _exit_when_done(self) -> None:
        if self._runs:
            return
        if not any(schedd.connected and schedd.results for schedd in self._schedds.values()):
            self._exit()
        elif self._step.due_at("exit") == NEVER:
            self._step.after(SHUTDOWN_RELEASE_S, "exit", self._exit)

    def _exit(self) -> None:
        self._stopping = False
        for schedd in self._schedds.values():
            self._step.actions += (SaveResult(schedd.address, result) for result in schedd.results.values())
        self._step.actions.append(Exit())
