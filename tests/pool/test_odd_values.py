"""Attributes and flags of the wrong type or of absurd size harm no daemon and crash no command."""

import pytest

ATTRIBUTES = """
    AccountingGroup Args CommittedTime ConcurrencyLimits CoreSize CumulativeSuspensionTime DiskUsage
    EnteredCurrentStatus Environment ImageSize JobLeaseDuration JobMachineAttrs JobMachineAttrsHistoryLength
    JobMaxVacateTime JobPrio KillSig MaxJobRetirementTime MaxTransferOutputMB MemoryUsage NumHolds
    NumHoldsByReason NumJobStarts Rank RemoteUserCpu RemoteWallClockTime StackSize TransferOutput
    TransferOutputRemaps WhenToTransferOutput
""".split()  # noqa: SIM905
VALUES = ['real("NaN")', 'real("INF")', "1e308", str(-(2**63)), '"x"', "{1, {2}}", "[a = 1]", "error"]
SLEEPER = "executable = /bin/sleep\narguments = 600\nlog = job.log\nshould_transfer_files = yes\nqueue"


@pytest.fixture(scope="module")
def pool(start_module_pool):
    return start_module_pool(f"NUM_CPUS = {len(VALUES)}")


def test_odd_attributes_harm_no_daemon_and_lose_no_job(pool):
    pids = pool.pids()
    running = pool.submit(f"{SLEEPER} {len(VALUES)}")
    pool.wait_for_status(running, 2)
    for proc, value in enumerate(VALUES):
        pool.run("condor_qedit", f"{running}.{proc}", *(w for name in ATTRIBUTES for w in (name, value)))
    odd = "".join(f"+{name} = $(Item)\n" for name in ATTRIBUTES)
    idle = pool.submit(f"{odd}{SLEEPER} from (\n" + "\n".join(VALUES) + "\n)")
    pool.run("condor_qedit", f"{idle}.0", "EnteredCurrentStatus", VALUES[0])

    for command in ("condor_q -nobatch", "condor_q -better-analyze", f"roost why {idle}.0", "condor_status"):
        assert pool.run(*command.split(), check=False).stdout
    pool.run("condor_vacate_job", running)
    pool.run("condor_hold", "-all", check=False)
    assert pool.pids() == pids

    pool.kill("schedd")
    pool.wait_for(lambda: pool.run("condor_q", check=False).returncode == 0, "the schedd to be back")
    pool.run("condor_rm", "-all")
    pool.wait_until_empty()
    assert len(pool.out("condor_history", "-af", "ProcId").split()) == 2 * len(VALUES)
    assert (pool.dir / "log" / "master.log").read_text().count("a daemon died") == 1


def test_half_a_character_is_escaped_in_messages_and_reaches_the_program_unchanged(start_pool):
    pool = start_pool()
    pids = pool.pids()
    job = 'executable = /bin/echo\nlog = job.log\n+Half = substr("é", 0, 1)\n'
    removed = pool.submit(f"{job}periodic_remove = true\n+PeriodicRemoveReason = Half\nqueue")
    pool.submit(f"{job}+Arguments = Half\noutput = out\njob_ad_information_attrs = Half\nqueue")
    pool.submit(f"{job}+SubmitEventNotes = Half\nconcurrency_limits_expr = Half\nqueue")
    pool.wait_until_empty()
    assert pool.query(removed, "RemoveReason", tool="condor_history") == r"\xc3"
    assert (pool.work / "out").read_bytes() == b"\xc3\n"
    pool.wait_for(lambda: "\n    \\xc3\n" in pool.read("job.log"), "the submit event's notes")

    for universe in ("vanilla", "local"):
        held = pool.submit(f'{job}universe = {universe}\n+Arguments = strcat("\'", Half)\nqueue')
        pool.wait_for_status(held, 5)
        assert pool.query(held, "HoldReason").endswith(r"Unbalanced quote starting here: '\xc3")
    assert pool.pids() == pids


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"condor_q -limit {2**64}", "64 bits"),
        (f"condor_history -completedsince {2**64}", "64 bits"),
        (f"condor_watch_q -interval {2**64}", "seconds up to"),
        ("condor_rm \udcff", "not UTF-8"),
    ],
    ids=ascii,
)
def test_an_odd_argument_is_refused(pool, command, cause):
    done = pool.run(*command.split(), check=False)
    assert done.returncode == 1
    assert cause in done.stderr
