"""Seeded work for the simulator, in which each job's fate does not depend on the order of scheduling.

Each job fits one machine at most, and users act only when a job has started or the pool is quiet.
"""

from functools import partial
from random import Random

import observations

from roost.classads import ClassAd, unparse
from roost.config import Config
from roost.jobs.submit import Context, Description, expand
from roost.protocol.messages import requests
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.simulation.environment import Environment, Observer
from roost.simulation.faults.pool_settings import MONDAY_NOON
from roost.simulation.network.reliable import ReliableNetwork
from roost.simulation.pool import PoolConfigs, SimulatedPool
from roost.simulation.virtual_time import VirtualClock

CLUSTERS = 5
QUIET_S = 12
"""Longer than any job's policy waits."""

POOL = """
FULL_HOSTNAME = desk
UID_DOMAIN = lab
FILESYSTEM_DOMAIN = lab
TIMEZONE = UTC
PERIODIC_EXPR_INTERVAL = 1
"""
MACHINES = {
    "big": 'NUM_CPUS = 2\nMEMORY = 2048\nSTART = TARGET.Colour =!= "red"',
    "gpu": "NUM_CPUS = 2\nMEMORY = 2048\nMACHINE_RESOURCE_GPUs = g0",
    "single": "NUM_CPUS = 1\nMEMORY = 1024\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = 100%",
}
EVERY_JOB = """
executable = /bin/job
log = jobs.log
should_transfer_files = YES
request_memory = 128
requirements = Machine == Home && Fits
+Fits = true
+Home = "{home}"
+SimulatedRuntime = {runtime}
"""
VARIATIONS = [
    ("arguments = {}", ["one", "$(Process)", "$$(Machine)", "$$([ProcId*2])", "$INT(Process)"]),
    ("environment = WHO={}", ["ada", "$(Cluster).$(Process)"]),
    ("request_memory = {}", ["128", "256", "1GB", "ProcId*100+1", "9000"]),
    ("+RequestCpus = {}", ["1", "1.0", "2"]),
    ("request_gpus = {}", ["0", "0", "1"]),
    ("+Colour = {}", ['"red"', '"RED"', '"blue"', "1", "undefined", "Shade", 'eval("Shade")']),
    ("+Shade = {}", ['"red"', '"green"']),
    ("+Home = {}", ['"big"', '"BIG"', '"gpu"', '"single"']),
    ("+Fits = {}", ["true", "TARGET.Cpus>=2", "TARGET.DynamicSlot=!=true", "ProcId%2==0"]),
    ("initialdir = {}", ["/home", "/data/$(Process)"]),
    ("job_machine_attrs = {}", ["Machine", "Memory"]),
    ("+SimulatedExitCode = {}", ["0", "3", "int(NumJobStarts<2)"]),
    ("max_retries = {}", ["0", "1"]),
    ("priority = {}", ["0", "5"]),
    ("log = {}", ["jobs.log", "other.log"]),
    ("submit_event_notes = {}", ["first", "job$(Process)"]),
    ("job_ad_information_attrs = {}", ["ProcId", "Home"]),
    ("hold = {}", ["true", "false"]),
    ("should_transfer_files = {}", ["YES", "NO"]),
    ("periodic_remove = {}", ["false", "Doomed=?=true"]),
]
"""A line of a submit file, and the values among which each job draws."""
POLICIES = [
    "",
    "on_exit_hold = NumJobStarts == 1\nperiodic_release = HoldReasonCode == 3",
    "+SimulatedRuntime = 8\n+Overdue = JobStatus == 2 && time() > JobCurrentStartDate + 3\n"
    "periodic_hold = Overdue && NumJobStarts == 1",
    "+SimulatedRuntime = 8\nallowed_execute_duration = 4",
    "+SimulatedMemory = 300\nretry_request_memory = 512",
    '+SimulatedRuntime = ifThenElse(NumHolds > 0 =?= true, 1, "none")',
    "max_materialize = 2",
]
EDITS = [
    {"Arguments": "edited"},
    {"Environment": "WHO=editor"},
    {"RequestMemory": 512},
    {"JobPrio": -1},
    {"Colour": "blue"},
    {"Shade": "red"},
    {"Doomed": True},
]
CONSTRAINTS = [
    "ExitCode != 0",
    'Colour == "red"',
    "colour is undefined",
    "RequestMemory > 128 && JobStatus == 4",
    'MY.Home == "big" || NumHolds > 0',
    'Arguments =?= "edited"',
]


def play(seed, settings=""):
    """Run the seed's work to its end, and give all that users can see of it."""
    session = _Session(seed, POOL + settings)
    try:
        return session.run()
    finally:
        session.world.close()


class _Session(Observer):
    def __init__(self, seed, settings):
        self.rng, self.virtual_clock, self.seen = Random(seed), VirtualClock(), {}
        self.on_first_start, self.running, self.busy_at = {}, 0, 0.0
        nodes = [f"{settings}FULL_HOSTNAME = {host}\n{text}" for host, text in MACHINES.items()]
        configs = PoolConfigs(
            *(Config.from_text(settings, daemon) for daemon in ("COLLECTOR", "NEGOTIATOR", "SCHEDD")),
            [Config.from_text(text, "STARTD") for text in nodes],
        )
        self.world = SimulatedPool(
            Environment(self.virtual_clock, ReliableNetwork(), self, MONDAY_NOON, seed), configs, tick_s=1
        )
        self.world.schedd.store.columns["history"].block_size = 4

    def run(self):
        self.world.start()
        self.ask(requests.NewClusters(CLUSTERS + 1))
        for cluster in range(1, CLUSTERS + 1):
            self.submit_varied(cluster)
        self.submit_serial(CLUSTERS + 1)
        self.settle()
        for cluster in range(1, CLUSTERS + 1):
            self.ask(
                requests.Edit(requests.Selection([JobId(cluster, WHOLE_CLUSTER)]), self.rng.choice(EDITS))
            )
        self.settle()
        for action in ("release", "hold", "remove"):
            self.ask(requests.Act(action, requests.Selection(constraint="true")))
            self.settle()
        assert not self.world.schedd.core.components.queue.size
        self.observe()
        return self.seen

    def submit_varied(self, cluster):
        rng = self.rng
        text = EVERY_JOB.format(home=rng.choice(list(MACHINES)), runtime=rng.choice((0.004, 2)))
        lines, choices = zip(*rng.sample(VARIATIONS, 4), strict=True)
        text += "".join(line.format(f"$(v{number})") + "\n" for number, line in enumerate(lines))
        rows = "".join(" ".join(map(rng.choice, choices)) + "\n" for _ in range(3))
        self.submit(cluster, f"{text}{rng.choice(POLICIES)}\nqueue 2 v0, v1, v2, v3 from (\n{rows})")

    def submit_serial(self, cluster):
        """Its jobs run in order on one slot, so those after the running one are certainly idle."""
        self.submit(cluster, EVERY_JOB.format(home="single", runtime=0.004) + "arguments = old\nqueue 8")
        later = [requests.Selection([JobId(cluster, proc)]) for proc in (5, 6, 7)]
        self.on_first_start[cluster, 3] = [
            requests.Edit(later[0], self.rng.choice(EDITS[:3])),
            requests.Act("hold", later[1]),
            requests.Act("remove", later[2]),
        ]

    def submit(self, cluster, text):
        config = self.world.schedd.config
        context = Context(
            config, now=MONDAY_NOON, folder="/home", owner="ada", environment={}, touch_files=False
        )
        made = expand(Description.parse(text, "work.sub"), context, cluster)
        self.ask(requests.Submit([requests.ClusterAds(cluster, made.cluster, made.jobs)]))

    def ask(self, request):
        answers = []
        self.world.schedd.ask("ada", request, answers.append)
        while not answers:
            self.virtual_clock.run_until(self.virtual_clock.now + 0.001)
        assert not hasattr(answers[0], "problem"), answers[0]
        return answers[0]

    def settle(self):
        self.busy_at = self.virtual_clock.now
        while self.running or self.virtual_clock.now < self.busy_at + QUIET_S:
            self.virtual_clock.run_until(self.virtual_clock.now + 1)

    def on_launch(self, process):
        self.running += 1

    def on_start(self, process):
        cluster, proc, _ = process.run
        label = f"start {process.job['NumJobMatches']}"
        self.seen[f"{cluster}.{proc} {label}"] = process.host.address
        self.seen |= observations.attributes(label, f"{cluster}.{proc}", _texts(process.job))
        for request in self.on_first_start.pop((cluster, proc), ()):
            self.virtual_clock.after(0, partial(self.world.schedd.ask, "ada", request, lambda _: None))

    def on_death(self, process):
        self.running, self.busy_at = self.running - 1, self.virtual_clock.now

    def observe(self):
        disk = self.world.schedd.disk
        self.seen |= {f"{job} output": bundle.pack for job, bundle in disk.outputs.items()}
        for path, log in disk.logs.items():
            self.seen |= observations.events(path, log.decode())
        for job, ad in self.history(""):
            self.seen |= observations.attributes("history", job, _texts(ad))
        for constraint in CONSTRAINTS:
            self.seen[f"history where {constraint}"] = sorted(job for job, _ in self.history(constraint))

    def history(self, constraint):
        for cluster in self.ask(requests.QueryHistory(requests.Selection(constraint=constraint))).clusters:
            shared = ClassAd.from_wire(cluster.shared)
            for own in cluster.procs:
                yield f"{cluster.id}.{own['ProcId']}", ClassAd.from_wire(own, shared)


def _texts(ad):
    return {name: unparse(value) for name, value in ad.flattened().items()}
