from pathlib import Path

from roost.tools import reference

PAGE = Path(__file__).parents[2] / "docs/reference/commands.md"


def test_the_page_is_current():
    advice = "run: python -m roost.tools.reference > docs/reference/commands.md"
    assert PAGE.read_text() == reference.page(), advice
