import pytest
from explaining import MONDAY_NOON as NOW
from explaining import job, slot, text_of
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classads import ClassAd, parse
from roost.config import Config
from roost.jobs.submit import Context, Description, expand
from roost.jobs.transforms import SubmitRules
from roost.matching.explain import could_run, obstacles
from roost.matching.match import obstacle

POOL = [
    slot("alder", FileSystemDomain="n1.cse.example.org", Site="north", HasMatlab=True, Version="3"),
    slot("birch", FileSystemDomain="n2.cse.example.org", Site="south", Cpus=2, Memory=16384),
    slot("desk", "ClockMin < 9 * 60 || ClockMin >= 17 * 60", Cpus=8, TimeZone="Europe/Paris"),
    slot("private", 'TARGET.Team == "optics" && LoadAvg < 5', Cpus=16),
    slot("night", "ClockMin > 1020 && ClockMin < 480"),
    slot("bobs", 'TARGET.Owner == "bob" && (LoadAvg < 0.3 || ClockMin > 1200)'),
    slot("loaded", "LoadAvg < 0.3"),
]

HOPELESS = {
    'requirements = regexp("*.cse.example.org", FileSystemDomain)': (
        "invalid_pattern",
        r'Write regexp(".*\.cse\.example\.org",TARGET.FileSystemDomain), and 2 of 7 machines would match.',
    ),
    'requirements = regexp("^n1", FileSystemDomain)': ("shadowed", "TARGET.FileSystemDomain), and 1 of 7"),
    "requirements = HasMatlb": ("misspelt", "Write HasMatlab, and 1 of 7"),
    "requirements = HasDocker": ("undefined", "No machine defines HasDocker."),
    "requirements = !HasDocker": ("undefined", "Write HasDocker =!= true"),
    "requirements = MY.HasMatlab": ("wrong_scope", "Write TARGET.HasMatlab"),
    "requirements = Site == north": ("missing_quotes", 'Write Site == "north"'),
    "requirements = Version == 3": ("missing_quotes", 'Write Version == "3"'),
    'requirements = Site == "nort"': ("misspelt", 'Write Site == "north"'),
    'requirements = Site == "west"': ("no_match", 'Site = "north" or "south" (not defined on 5 slots)'),
    'requirements = Memory > "8000"': ("wrong_type", "Write Memory > 8000, and 1 of 7"),
    "requirements = Memory > 8589934592": ("wrong_unit", "Write Memory > 8192"),
    'requirements = regxp("n", Site)': ("unknown_function", 'Write regexp("n",Site)'),
    "requirements = GPUs > 0": ("undefined", "No machine defines GPUs.\n"),
    'requirements = Arhc == "X86_64"': ("misspelt", 'Write Arch == "X86_64"'),
    "requirements = HasDocker != true": ("undefined", "Write HasDocker =!= true"),
    "requirements = HasMatlab == false": ("undefined", "Write HasMatlab =!= true"),
    "requirements = HasMatlab == yes": ("wrong_type", "Write HasMatlab == true"),
    "requirements = Machine != LastRemoteHost": ("undefined", "Write Machine =!= LastRemoteHost"),
    "requirements = Memory > MemoryUsage": ("undefined", "(MemoryUsage ?: VALUE)"),
    'requirements = Name == "alder"': ("misspelt", 'Write TARGET.Machine == "alder"'),
    'requirements = Machine == "ald*"': ("wrong_type", 'Write regexp("^ald.*$",Machine), and 1 of 7'),
    'requirements = regexp(Site, "^n")': ("wrong_arguments", 'Write regexp("^n",Site)'),
    "requirements = member(Site, {north, south})": ("missing_quotes", '{ "north","south" }), and 2 of 7'),
    'requirements = Site == "north" & Cpus > 1': ("wrong_type", 'Write Site == "north" && Cpus > 1'),
    'requirements = "Cpus > 1"': ("wrong_type", "Write Cpus > 1, and"),
    "universe = local\nrequirements = HasMatlab =?= true": ("no_match", "false on the access point"),
    "request_memory = 2 * MemoryUsage": ("bad_request", "(MemoryUsage ?: 1024)"),
    "requirements = HAS_MATHS": ("undefined", "No machine defines HAS_MATHS.\n"),
    "requirements = has_matlab": ("misspelt", "Write HasMatlab"),
    'requirements = TARGET.Arch == "PPC"': ("no_match", "Change that clause"),
    "cuda_version = 99.1": ("no_match", "Lower cuda_version"),
    'request_licence = "gold"': ("no_match", "made from the job's Requestlicence"),
    "request_memory = 2 TB": ("too_large", "Ask for less"),
    "request_memroy = 2": ("too_large", "You may mean request_memory"),
    "requirements = Site == west": ("missing_quotes", 'No machine would meet Site == "west" either.'),
    "requirements = Disk > 900000000": ("no_match", "Change that clause"),
    "request_cpus = 32": ("too_large", "request_cpus = 8 fits 1 machine"),
    "+RequestCpus = 1e30": ("too_large", "request_cpus = 8 fits 1 machine"),
    "request_memory = 64 GB": ("too_large", "64 GB of memory, and the most on offer is 16 GB, on birch"),
    "request_memory = 4294967296": ("wrong_unit", "You may mean request_memory = 4 GB"),
    'request_memory = "4GB"': ("bad_request", "is not a number"),
    "request_gpus = 1": ("too_large", "1 GPU, and no machine has any"),
    "request_cpus = 12": ("refused", 'With +Team = "optics", 1 machine would take it.'),
    "request_cpus = 12\n+Team = optics": ("refused", 'Write +Team = "optics"'),
    'requirements = Machine == "bobs"': (
        "refused",
        'job: Owner = "ada"\n  Fix: Only a change to that policy',
    ),
    'requirements = Machine == "night"': ("never_open", "START: ClockMin > 1020\n    START: ClockMin < 480"),
}


@pytest.mark.parametrize(("commands", "expected"), HOPELESS.items(), ids=list(HOPELESS))
def test_a_job_that_can_never_run_is_told_the_cause(commands, expected):
    (finding,) = obstacles(job(commands), POOL, NOW)
    assert (finding.kind, finding.fatal) == (expected[0], True)
    assert expected[1] in text_of([finding])
    assert not could_run(job(commands), POOL, NOW)


@pytest.mark.parametrize(
    ("own", "added", "fix"),
    [
        ("Cpus > 0", "TARGET.HasMatlb", "Ask the pool's administrator"),
        ('Site == "west"', "Cpus > 0", "Change that clause"),
        ('Site == "south"', "TARGET.HasMatlab", 'Loosen Site == "south".'),
    ],
)
@pytest.mark.parametrize("how", ["transform", "append"])
def test_only_the_users_own_clause_is_to_be_changed(tmp_path, how, own, added, fix):
    transform = f"JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SET Requirements $(MY.Requirements) && {added}"
    config = Config.from_text(transform if how == "transform" else f"APPEND_REQUIREMENTS = {added}")
    context = Context(config, now=NOW, folder=str(tmp_path), touch_files=False)
    made = expand(Description.parse(f"executable = x\nrequirements = {own}\nqueue"), context, 1)
    ad = ClassAd.from_wire(made.cluster)
    SubmitRules.from_config(config).apply(ad, NOW)
    pool = [ClassAd({"Arch": config.text("ARCH")}, each) for each in POOL[:2]]
    (finding,) = obstacles(ad, pool, NOW)
    assert fix in finding.fix


def test_no_infinite_request_is_advised():
    (finding,) = obstacles(job(""), [slot("alder", 'TARGET.RequestGPUs == real("inf")')], NOW)
    assert finding.fix == "Give the job a value of RequestGPUs that meets it."


def test_a_conflict_names_only_the_clauses_that_take_part():
    ad = job("request_memory = 8 GB", "request_cpus = 4", "requirements = Site =!= undefined")
    (finding,) = obstacles(ad, POOL, NOW)
    assert [line.partition(":")[0] for line in finding.details] == [
        "request_memory = 8 GB",
        "request_cpus = 4",
    ]
    assert finding.fix.endswith("request_memory = 4 GB fits 1 machine, and request_cpus = 2 fits 1 machine.")


@pytest.mark.parametrize(
    ("start", "fix"),
    [
        (
            'TARGET.Team == "a" && TARGET.Hours < 10',
            'With +Team = "a" and +Hours = 9, 1 machine would take it.',
        ),
        ("TARGET.RequestCpus >= Cpus", "With request_cpus = 4, 1 machine would take it."),
        ("TARGET.WantGlidein", "With +WantGlidein = true, 1 machine would take it."),
        ('regexp("^x", TARGET.Project)', "Give the job a value of Project that meets it."),
        ("TARGET.ImageSize < 0", "Only a change to that policy would let it in."),
    ],
)
def test_what_a_job_can_do_about_a_start_that_refuses_it(start, fix):
    assert [finding.fix for finding in obstacles(job(), [slot("a", start)], NOW)] == [fix]


def test_devices_that_do_not_qualify_are_shown():
    gpus = {"MachineResources": "Cpus Memory Disk GPUs", "GPUs": 1, "AvailableGPUs": [{"Capability": 7.5}]}
    found = obstacles(job("request_gpus = 1", "require_gpus = Capability > 8"), [slot("a", **gpus)], NOW)
    assert "1 GPU where Capability > 8, and no machine has that.\n    a: Capability = 7.5" in text_of(found)


def test_a_window_opens_at_the_machines_local_time():
    (finding,) = obstacles(job("request_cpus = 8"), POOL, NOW)
    assert "not until Mon 2027-01-04 17:00 CET, in 4 h" in finding.text
    assert not finding.fatal


BUSY = [
    slot("a", Cpus=1, Memory=96),
    slot(
        "a", Name="slot1_1@a", PartitionableSlot=False, DynamicSlot=True, State="Claimed", Cpus=3, Memory=4000
    ),
]
WAITING = {
    "busy": (job("request_cpus = 4"), BUSY),
    "not_now": (job('requirements = Machine == "loaded"'), POOL),
    "draining": (job(), [slot("a", State="Drained", Requirements=False)]),
    "avoided": (job(AvoidedMachines="a"), [slot("a")]),
    "window": (job(f"requirements = time() > {int(NOW) + 600}"), [slot("a")]),
    "no_machines": (job(), []),
}


@pytest.mark.parametrize("kind", WAITING)
def test_a_temporary_obstacle_is_not_fatal(kind):
    ad, slots = WAITING[kind]
    assert [(finding.kind, finding.fatal) for finding in obstacles(ad, slots, NOW)] == [(kind, False)]
    assert could_run(ad, slots, NOW)


def test_a_start_that_names_itself_refuses():
    assert [finding.kind for finding in obstacles(job(), [slot("a", "Start && Cpus > 0")], NOW)] == [
        "refused"
    ]


def test_what_is_too_costly_to_decide_is_not_fatal():
    assert could_run(job("request_cpus = 99"), POOL, NOW, units=10)


TERMS = st.sampled_from(
    [
        *("true", "false", "undefined", "error", "Cpus > 3", "Memory > 5000", "Nonsense", '"text"', "1/0"),
        *("LoadAvg < 0.5", "ClockDay == 0", "ClockMin < 60", 'Owner == "ada"'),
        *('Site == "north"', "Site == south", 'regexp("(", Name)', "size()", "Memory > 1e400", "{1} == Site"),
    ]
)
EXPRESSIONS = st.recursive(
    TERMS,
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["&&", "||"]), inner)
        | st.builds("!({})".format, inner)
    ),
    max_leaves=4,
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(EXPRESSIONS, EXPRESSIONS, EXPRESSIONS)
def test_explanations_agree_with_the_matcher(requirements, one, other):
    ad = job(Requirements=parse(requirements))
    slots = [slot("a", one, Site="north"), slot("b", other, Cpus=2, Memory=8192)]
    found = obstacles(ad, slots, NOW)
    assert bool(found) == all(obstacle(ad, each, NOW) for each in slots)
    assert any(finding.fatal for finding in found) != could_run(ad, slots, NOW)
