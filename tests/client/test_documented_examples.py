"""The Python examples of the manual run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
RUNNERS = {"reference/python.md": [], "how-to/testing-with-roost.md": ["-m", "pytest"]}
EXAMPLES = {
    f"{page}-{number}": (runner, text)
    for page, runner in RUNNERS.items()
    for number, text in enumerate(re.findall(r"(?s)```python\n(.*?)```", (DOCS / page).read_text()), 1)
}


@pytest.mark.parametrize(("runner", "text"), EXAMPLES.values(), ids=EXAMPLES)
def test_an_example_runs(runner, text, tmp_path):
    (tmp_path / "example.py").write_text(text)
    done = subprocess.run(
        [sys.executable, *runner, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
