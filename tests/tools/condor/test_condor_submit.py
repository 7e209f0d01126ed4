"""condor_submit -dry-run, which needs no pool."""

import pytest

from roost.base.errors import UserError
from roost.tools.condor.condor_submit import run

DRY_RUN = ["-dry-run", "ads", "executable=/bin/true", "output=$(Year)", "-queue", "1"]


@pytest.fixture(autouse=True)
def _without_a_pool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")


def test_a_folder_whose_name_is_not_utf8_is_written_as_it_is(tmp_path, monkeypatch):
    (folder := tmp_path / "caf\udce9").mkdir()
    monkeypatch.chdir(folder)
    assert run(DRY_RUN) == 0
    assert b'/caf\xe9"\n' in (folder / "ads").read_bytes()


def test_an_unknown_time_zone_is_named(monkeypatch):
    monkeypatch.setenv("_CONDOR_TIMEZONE", "Mars/Base")
    with pytest.raises(UserError, match="TIMEZONE = Mars/Base is not a time zone"):
        run(DRY_RUN)
