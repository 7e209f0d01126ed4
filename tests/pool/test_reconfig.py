"""condor_reconfig applies each setting, or says that it needs a restart."""

import socket

import pytest

from roost.config import Config
from roost.daemons.master import restart_settings


@pytest.mark.parametrize(
    ("daemon", "text", "names"),
    [
        ("schedd", "SCHEDD_NAME = other", ["SCHEDD_NAME"]),
        ("startd", "SCHEDD_NAME = other", []),
        ("startd", "START = false", []),
        ("startd", "MACHINE_RESOURCE_INVENTORY_Fpga = /bin/list", ["MACHINE_RESOURCE_INVENTORY_Fpga"]),
        ("collector", "HEARTBEAT_INTERVAL = 3.0", []),
        ("collector", "COLLECTOR.HEARTBEAT_INTERVAL = 1", ["HEARTBEAT_INTERVAL"]),
        ("negotiator", "BROKER_URL = mqtt://localhost:1\nSPOOL = /other", ["BROKER_URL", "SPOOL"]),
        ("broker", "SHARED_POOL = true", ["SHARED_POOL"]),
    ],
)
def test_a_setting_read_at_start_is_found_and_keeps_its_old_value(daemon, text, names):
    old, new = Config.from_text("", daemon), Config.from_text(text, daemon)
    assert restart_settings.changed(daemon, old, new) == names
    restart_settings.keep_old_values(daemon, old, new)
    assert restart_settings.changed(daemon, old, new) == []


def test_a_setting_read_at_start_is_named_until_the_restart(pool):
    pool.configure(f"EXECUTE = {pool.work}/execute")
    for _ in range(2):
        assert "EXECUTE has changed" in pool.run("condor_reconfig").stderr
    pool.run("condor_restart")
    assert pool.run("condor_reconfig").stderr == ""


def test_a_new_broker_url_is_named_and_the_old_broker_serves_on(pool):
    before = pool.pids()
    with socket.create_server(("127.0.0.1", 0)) as unused:
        pool.configure(f"BROKER_URL = mqtt://127.0.0.1:{unused.getsockname()[1]}")
        assert "BROKER_URL has changed" in pool.run("condor_reconfig").stderr
        pool.submit("executable = /bin/true\nqueue")
        pool.wait_until_empty()
    assert pool.pids() == before


def test_logging_and_user_maps_are_applied_at_once(pool):
    start = 'START = userMap("teams", "ann") =?= "red"\n'
    pool.configure(start + "CLASSAD_USER_MAPDATA_teams = * ann red\nLOG_TO_STDERR = true")
    before = pool.pids()
    assert pool.run("condor_reconfig").stderr == ""
    pool.wait_for(
        lambda: (pool.dir / "log/stderr.log").read_text().count("read the settings again") == 4, "the log"
    )
    assert pool.pids() == before
    pool.submit("executable = /bin/true\nqueue")
    pool.wait_until_empty()
