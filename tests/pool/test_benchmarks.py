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
