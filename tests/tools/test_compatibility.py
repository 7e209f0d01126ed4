import tomllib
from collections import Counter
from pathlib import Path

from roost.jobs.submit.commands import COMMANDS
from roost.tools import compatibility

ROOT = Path(__file__).parents[2]


def test_the_page_is_current():
    page = (ROOT / "docs/reference/compatibility.md").read_text()
    assert page == compatibility.page(), (
        "run: python -m roost.tools.compatibility > docs/reference/compatibility.md"
    )


def test_the_tools_said_to_work_are_those_installed():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].keys()
    assert set(compatibility.PROVIDED_TOOLS.split()) == scripts - {"roost"}
    assert scripts.isdisjoint(" ".join(compatibility.OTHER_TOOLS).split())


def test_no_name_belongs_to_two_commands():
    names = Counter(
        name for row in COMMANDS for name in {row.name, *row.aliases, row.attribute.lower()} - {""}
    )
    assert [name for name, count in names.items() if count > 1] == []
