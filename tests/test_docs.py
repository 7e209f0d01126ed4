"""The manual's links lead somewhere, and the tests and files that it names exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_links_to_every_page():
    linked = {DOCS / path for path in re.findall(r"\]\(([^)#]+)", (DOCS / "index.md").read_text())}
    assert set(DOCS.rglob("*.md")) - linked == {DOCS / "index.md"}


def test_no_page_installs_roost_by_name():
    """The distribution is not on PyPI, where anyone could publish under its name."""
    assert [page for page in PAGES if re.search(r"install\b[^`\n]* ['\"]?roost\b", page.read_text())] == []


def test_named_source_paths_exist():
    named = {path for page in PAGES for path in re.findall(r"`([\w./-]+/\w+\.py)`", page.read_text())}
    named |= set(re.findall(r"`([\w./-]+/)`", (ROOT / "CONTRIBUTING.md").read_text()))
    assert named
    assert sorted(path for path in named if not (ROOT / path).exists()) == []


def test_named_tests_exist():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert named
    assert sorted(name for name in named if f"def {name}(" not in sources) == []
