"""A schedd's core on a clock that the test moves, with its store in memory and its peers scripted."""

from itertools import count, dropwhile

from roost.classads import ClassAd, parse
from roost.config import Config
from roost.daemons.schedd import effects
from roost.daemons.schedd.core import Schedd
from roost.daemons.schedd.files.worker_tasks import make_jobs
from roost.daemons.schedd.settings import ScheddSettings
from roost.daemons.schedd.storage.records import Commit, LogPosition
from roost.daemons.schedd.storage.store import QueueStore
from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import ClockChanged, Connected, Heard, Now, Received, Send
from roost.protocol.messages import claims, matchmaking, requests
from roost.protocol.messages.common import JobId

EPOCH = 1_800_000_000
JOB = {
    "JobUniverse": 5,
    "JobStatus": 1,
    "Cmd": "/bin/true",
    "Iwd": "/w",
    "UserLog": "/w/log",
    "ShouldTransferFiles": "NO",
}
ADA, BOB = "user.ada@desk/1", "user.bob@desk/1"
SHARED = "SHARED_POOL = true\nQUEUE_SUPER_USERS = admin"
EVERYTHING = requests.Selection()
RETRY = {"OnExitRemove": "=ExitCode == 0"}


def ad(attributes):
    """A string that starts with = is an expression."""
    pairs = attributes.items()
    return ClassAd({k: parse(v[1:]) if isinstance(v, str) and v.startswith("=") else v for k, v in pairs})


class ScheddHarness:
    """Drives a schedd's core, and plays its store, user logs, negotiator, nodes and users."""

    commit_delay_s = 0.0
    """With none, a test finds each step's changes in the store and the log at once."""

    def __init__(self, settings="", path=":memory:"):
        self.config = Config.from_text(f"FULL_HOSTNAME = desk\n{settings}", "SCHEDD")
        self.store = QueueStore(str(path), ScheddSettings(self.config).max_history)
        self.time, self.sent, self.actions, self.log = 0.0, [], [], []
        self.claim_ids, self.clock_offset_s = count(1), 0
        self.writes_logs, self.log_problem, self.makes_jobs = True, "", True
        self.restart()

    @property
    def now(self):
        return Now(EPOCH + self.clock_offset_s + self.time, self.time, self.clock_offset_s)

    def restart(self):
        settings = ScheddSettings(self.config)
        settings.commit_delay_s = self.commit_delay_s
        self.core = Schedd(settings, self.store.load(), self.store, self.now)
        self.wanted, self.queues, self.rooms, self.nodes = {}, {}, {}, set()
        self.step(Connected(NEGOTIATOR), Received(NEGOTIATOR, matchmaking.SignificantAttributes(1, [])))

    def step(self, *events):
        actions = self.core.step(events, self.now)
        self.core.validate()
        assert not any(isinstance(action, Commit) for action in actions[1:])
        self.actions += actions
        answers = []
        for action in actions:
            match action:
                case Commit():
                    self.store.commit(action)
                case Send(_, matchmaking.Demand(requests=changed, capacities=rooms)):
                    self.rooms = rooms
                    self.queues |= {request.id: request.queue for request in changed if request.ad}
                    self.wanted |= {request.id: request.count for request in changed}
                case effects.MakeJobs(cluster, _, first, count) if self.makes_jobs:
                    made = make_jobs(None, *self.store.recipe(JobId(cluster, first)), first, count)
                    answers.append(effects.JobsMade(cluster, *made))
                case effects.WriteLogs() if self.log_problem:
                    results = dict.fromkeys(action.appends, effects.LogResult(problem=self.log_problem))
                    answers.append(effects.LogsWritten(action.owner, results))
                case effects.WriteLogs() if self.writes_logs:
                    answers.append(self.write_logs(action))
        self.sent += [action for action in actions if isinstance(action, Send)]
        if answers:
            self.step(*answers)

    def write_logs(self, action):
        """All logs are one list of events, and a position is an index in it."""
        for append in action.appends.values():
            written = self.log[append.position.offset :] if append.uncertain and append.position else []
            self.log += list(dropwhile(written.__contains__, append.events))
        result = effects.LogResult(LogPosition(1, len(self.log)))
        return effects.LogsWritten(action.owner, dict.fromkeys(action.appends, result))

    def wait(self, seconds):
        end = self.time + seconds
        while self.core.wake_at <= end:
            self.time = max(self.time, self.core.wake_at)
            self.step()
        self.time = end

    def move_clock(self, seconds):
        self.clock_offset_s += seconds
        self.step(ClockChanged())

    def take(self, kind):
        """The messages of this kind that were sent since it was last asked for."""
        taken = [action.message for action in self.sent if isinstance(action.message, kind)]
        self.sent = [action for action in self.sent if not isinstance(action.message, kind)]
        return taken

    def ask(self, request, user=ADA):
        self.step(Received(user, request))
        while self.core._requests.unfinished:
            self.step()
        (answer,) = [action.message for action in self.sent if action.peer == user]
        self.sent = [action for action in self.sent if action.peer != user]
        return answer

    def submit(self, jobs=1, user=ADA, **attributes):
        cluster = self.ask(requests.NewClusters(), user).first
        ads = requests.ClusterAds(cluster, ad(JOB | attributes).to_wire(), [{} for _ in range(jobs)])
        return self.ask(requests.Submit([ads]), user)

    def act(self, action, job="1.0", user=ADA):
        return self.ask(requests.Act(action, requests.Selection([job_id(job)])), user)

    def job(self, job="1.0"):
        return ClassAd.from_wire(self.ask(requests.Explain(job_id(job))).ad)

    def demand(self):
        """How many matches the negotiator may make."""
        return sum(
            min(room, sum(count for key, count in self.wanted.items() if self.queues[key] == queue))
            for queue, room in self.rooms.items()
        )

    def events(self):
        return " ".join(text[:3] for text in self.log)

    def say(self, node, *messages):
        peer = f"node.{node}/main"
        self.step(Heard(peer, self.time, self.time), *(Received(peer, message) for message in messages))

    def connect(self, node, *runs):
        self.nodes.add(node)
        self.step(Connected(f"node.{node}/main"))
        self.say(node, claims.NodeState(list(runs)))

    def match(self, node="a"):
        return self.place(node).run

    def place(self, node="a"):
        """Give the oldest request a slot, and return the StartRun that is sent to it."""
        request, claim = min(key for key, wanted in self.wanted.items() if wanted), f"c{next(self.claim_ids)}"
        self.wanted[request] -= 1
        self.rooms[self.queues[request]] -= 1
        match = matchmaking.Match(claim, request, f"node.{node}/main", f"slot1@{node}", "ada@desk")
        self.step(Received(NEGOTIATOR, matchmaking.Matches([match])))
        if node not in self.nodes:
            self.connect(node)
        self.say(node, claims.ClaimGranted(claim, {"Name": f"slot1@{node}", "Machine": node, "Cpus": 1}))
        (start,) = self.take(claims.StartRun)
        return start

    def start(self, node="a"):
        run = self.match(node)
        self.say(node, claims.RunStarted(run, self.now.pool))
        return run

    def exit(self, run, code=0, node="a", **fields):
        ended = claims.RunEnded(
            run, claims.Ending.EXITED, self.now.pool, exit=claims.ProcessExit(code), **fields
        )
        self.say(node, claims.RunStarted(run, self.now.pool), ended)

    def evict(self, run, node="a"):
        self.say(node, claims.RunEnded(run, claims.Ending.EVICTED, self.now.pool))


def job_id(text):
    cluster, _, proc = text.partition(".")
    return JobId(int(cluster), int(proc or -1))


def fail_three_on_b(harness):
    run = harness.start("b")
    for _ in range(3):
        harness.exit(run, 1, "b")
        run = next((start.run for start in harness.take(claims.StartRun)), None)


def get_node_b_marked(harness):
    """Run a cluster of 100 jobs, which fail only on the node b, until b is marked as bad."""
    harness.submit(100)
    run = harness.start("a")
    fail_three_on_b(harness)
    while not harness.store.load().counters.node_marks:
        if "AvoidedMachines" not in harness.job("1.99"):
            probe = harness.place("b")
            assert (probe.own["AvoidedMachines"], harness.job("1.99")["AvoidedMachines"]) == ("", "b")
            harness.exit(probe.run, 1, "b")
        harness.exit(run)
        run = next((start.run for start in harness.take(claims.StartRun)), None) or harness.match("a")


def ids_in(page):
    return [f"{cluster.id}.{proc['ProcId']}" for cluster in page.clusters for proc in cluster.procs]


def queued(harness):
    return ids_in(harness.ask(requests.QueryJobs(EVERYTHING, [])))
