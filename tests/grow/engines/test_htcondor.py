"""Borrowing nodes from a real HTCondor, as an ordinary user."""

import engines
import pytest
from growing_pools import SLEEPER, growing_pool


@pytest.mark.skipif(not engines.find_htcondor(), reason="This test needs HTCondor, or HTCONDOR_RELEASE_DIR.")
def test_a_job_runs_in_an_htcondor_job_which_ends_with_the_pool():
    with growing_pool() as pool, engines.htcondor(pool.root / "htcondor", pool.user) as env:

        def their_queue(*options):
            return pool.out("condor_q", *options, env=env)

        pool.up()
        assert (
            "Nothing was changed"
            in pool.run("roost", "grow", "htcondor", "--env", "PATH=", check=False).stderr
        )
        # Roost's own commands come first on this PATH, as they do in a user's shell.
        variables = (
            "--env",
            f"PATH={pool.env['PATH']}:{env['PATH']}",
            "--env",
            f"CONDOR_CONFIG={env['CONDOR_CONFIG']}",
        )
        pool.grow("htcondor", "--cpus", 2, "--memory", "1GB", *variables, "--", 'MY.Project="a b"')
        pool.wait_for_status(pool.submit(SLEEPER + "queue 2"), 2)
        (node,) = pool.machines()
        assert (
            their_queue("-af", "JobBatchName", "RequestCpus", "RequestMemory", "Project")
            == f"{node} 2 1024 a b"
        )
        assert (pool.dir / "logins" / f"node.{node}").read_text() not in their_queue("-long")
        pool.down()
        assert their_queue("-af", "ClusterId") == ""
        assert pool.read("log").count("Job was evicted") == 2
