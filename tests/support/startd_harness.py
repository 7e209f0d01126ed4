"""A startd's core with a clock, a collector and a schedd that a test plays."""

from itertools import count

from roost.classads import ClassAd
from roost.classads.formats import format_value
from roost.config import Config
from roost.daemons.startd.core import Startd
from roost.daemons.startd.effects import Execute, RunReported
from roost.protocol.addresses import COLLECTOR, Role, address
from roost.protocol.core import Connected, Heard, Now, Received, Send
from roost.protocol.messages.claims import (
    ClaimClosed,
    ClaimGranted,
    Ending,
    ProcessExit,
    RequestClaim,
    RunEnded,
    RunStarted,
    RunUpdate,
    StartRun,
)
from roost.protocol.messages.common import RunId

SCHEDD = address(Role.SCHEDD, "login")
MONDAY_NOON_UTC = 1_799_064_000.0
BASE = "FULL_HOSTNAME = n\nTIMEZONE = UTC\nNUM_CPUS = 4\nMEMORY = 4096\nDISK = 1048576\n"
JOB = {"Owner": "ada", "RequestCpus": 1, "RequestMemory": 100, "RequestDisk": 100}


def node_config(settings=""):
    return Config.from_text(BASE + settings, subsystem="STARTD")


def run_id(proc):
    return RunId(1, proc, 1)


class StartdHarness:
    """Drives a startd's core, and plays the collector and a schedd.

    Each method is one or more steps, and returns the actions, with messages to schedds unwrapped.
    """

    def __init__(self, settings="", **options):
        self.core = Startd(node_config(settings), **options)
        self.elapsed_s = self.offset_s = 0.0
        self.shared = ClassAd()
        self.advertised = {}
        self.adverts = []
        self._claims = count(1)
        self.greeting = self.step(Connected(COLLECTOR), Heard(SCHEDD, 0.0, 0.0), Connected(SCHEDD))

    @property
    def now(self):
        return Now(MONDAY_NOON_UTC + self.offset_s + self.elapsed_s, self.elapsed_s)

    def step(self, *events):
        actions = []
        for action in self.core.step(events, self.now):
            if isinstance(action, Send) and action.peer == COLLECTOR:
                self._collect(action.message)
            else:
                actions.append(action.message if isinstance(action, Send) else action)
        self.core.validate()
        return actions

    def wait(self, seconds):
        actions, end = [], self.elapsed_s + seconds
        while self.core.wake_at <= end:
            self.elapsed_s = max(self.elapsed_s, self.core.wake_at)
            actions += self.step()
        self.elapsed_s = end
        return actions

    def order(self, *messages, peer=SCHEDD):
        return self.step(*(Received(peer, message) for message in messages))

    def ask(self, slot="slot1", preempts="", **job):
        return self.order(RequestClaim(f"c{next(self._claims)}", f"{slot}@n", JOB | job, preempts))

    def claim(self, slot="slot1", **job):
        (answer,) = self.ask(slot, **job)
        assert isinstance(answer, ClaimGranted), answer
        return answer.claim

    def refusal(self, slot="slot1", preempts="", **job):
        (answer,) = self.ask(slot, preempts, **job)
        assert isinstance(answer, ClaimClosed), answer
        return answer.reason

    def send_run(self, claim, proc=0, **job):
        return self.order(StartRun(claim, run_id(proc), JOB | job, {"ProcId": proc}, None))

    def run(self, proc=0, slot="slot1", **job):
        """Claim a slot and have a job running on it. Returns the claim."""
        claim = self.claim(slot, **job)
        assert [type(action) for action in self.send_run(claim, proc, **job)] == [Execute]
        self.started(proc)
        return claim

    def started(self, proc=0):
        return self.step(RunReported(SCHEDD, RunStarted(run_id(proc), self.now.pool)))

    def used(self, proc=0, **usage):
        return self.step(RunReported(SCHEDD, RunUpdate(run_id(proc), usage)))

    def ended(self, proc=0, ending=Ending.EXITED):
        return self.step(
            RunReported(SCHEDD, RunEnded(run_id(proc), ending, self.now.pool, exit=ProcessExit(0)))
        )

    def shows(self, slot, *names):
        """What the collector would say, once it has heard all."""
        self.wait(0.25)
        ad = ClassAd.from_wire(self.advertised[f"{slot}@n"], self.shared)
        values = [ad.evaluate(name, self.now.pool) for name in names]
        return " ".join(map(format_value, values))

    def _collect(self, advert):
        self.adverts.append(advert)
        if advert.shared is not None:
            self.shared = ClassAd.from_wire(advert.shared)
        self.advertised |= advert.ads
        for name in advert.gone:
            self.advertised.pop(name, None)


def kinds(actions):
    return [name for action in actions if (name := type(action).__name__) != "Log"]


def only(kind, actions):
    (found,) = (action for action in actions if isinstance(action, kind))
    return found
