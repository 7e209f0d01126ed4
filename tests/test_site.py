"""The manual builds into a site with no warning. The site can be searched, and needs no other host."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
REMOTE_RESOURCE = re.compile(
    r"""(?:<link\b[^>]*\bhref=|\bsrc(?:set)?=|url\(|@import\s*)["']?(?:https?:)?//[^"'\s)]+"""
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--nitpicky", DOCS, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_every_page_can_be_searched(site):
    index = (site / "searchindex.js").read_text()
    names = [page.relative_to(DOCS).with_suffix("") for page in DOCS.rglob("*.md")]
    assert [name for name in names if f'"{name}"' not in index] == []


def test_nothing_loads_from_another_host(site):
    files = [path for path in site.rglob("*") if path.suffix in (".html", ".css", ".js")]
    assert files
    assert [found for path in files for found in REMOTE_RESOURCE.findall(path.read_text())] == []
