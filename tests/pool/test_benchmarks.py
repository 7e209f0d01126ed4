"""The benchmarks check their own results, so a tiny run shows that they still fit the product."""

import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[2] / "benchmarks" / "run.py"


@pytest.mark.parametrize("name", ["history", "cycle", "api", "dags"])
def test_a_benchmark_gives_its_table(name):
    done = subprocess.run([sys.executable, RUN, "--scale", "0.01", name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "\n|---|" in done.stdout


def test_the_comparison_leaves_the_other_pool_as_it_was(pool):
    """A second Roost pool stands in for HTCondor's."""
    pool.submit("executable = /bin/true\nhold = true\nqueue")
    before = set(pool.work.iterdir())
    table = pool.out(sys.executable, RUN, "--scale", "0.01", "--htcondor", "bash", "htcondor", timeout=110)
    assert table.count("\n| ") == 12
    assert pool.out("condor_q", "-af", "ClusterId") == "1"
    assert set(pool.work.iterdir()) == before
