"""/metrics and the example alerts, with the real promtool and Prometheus."""

import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from dashboards import dashboard_of
from prerequisites import free_port, need
from prometheus_client.parser import text_string_to_metric_families
from shared_pools import shared_pool

from roost.client.pool import Pool
from roost.config import load
from roost.dashboard.metrics import MetricsReader, UsageSum
from roost.dashboard.users import DAY_S
from roost.protocol.messages.usage import Totals, UsagePage

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/monitoring"


def promtool(*arguments, text=None):
    need(shutil.which("promtool"), "promtool, which .ci/install-prometheus installs")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(text):
    """Each value, by a tuple of the metric's name and its labels' values."""
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@contextmanager
def prometheus_of(dashboard, folder):
    """Run the example's configuration, but every second. Gives a function that answers a query."""
    need(shutil.which("prometheus"), "Prometheus, which .ci/install-prometheus installs")
    shutil.copytree(EXAMPLE, folder)
    settings = (EXAMPLE / "prometheus.yml").read_text().replace("127.0.0.1:8080", dashboard.address.netloc)
    (folder / "prometheus.yml").write_text(settings.replace("30s", "1s"))
    (folder / "token").write_text(dashboard.token + "\n")
    promtool("check", "config", folder / "prometheus.yml")
    port = free_port()

    def query(expression):
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        with suppress(OSError, ValueError), closing(connection):  # It has not started yet.
            connection.request("GET", f"/api/v1/query?query={quote(expression)}")
            return json.load(connection.getresponse())["data"]["result"]

    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen([*command, "--storage.tsdb.path=data"], cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def test_each_example_alert_fires_only_when_it_should():
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yml"))


def test_prometheus_scrapes_a_shared_pool_and_sees_a_node_go_down(tmp_path):
    with shared_pool() as pool:
        pool.add_node("ash")
        pool.run("roost", "down", "--dir", pool.add_node("elm"))
        for script in ("true", "false"):
            pool.wait_until_gone(pool.alice.submit(script))
        pool.alice.submit("true", "hold = true")
        pool.wait_for_status(pool.alice.submit("sleep 600", "request_cpus = 3\nrequest_memory = 256"), 2)
        with dashboard_of(pool) as dashboard, prometheus_of(dashboard, tmp_path / "prometheus") as query:
            (alert,) = pool.wait_for(lambda: query('ALERTS{alertname="RoostNodeDown"}'), "the alert")
            assert alert["metric"]["node"] == "elm"
            pool.wait_for(lambda: query("roost_memory_used_bytes > 0"), "the job to be measured")
            text = dashboard.request(f"/metrics?token={dashboard.token}")[1].decode()
            (down,) = dashboard.get("pool")["down_nodes"]
            (user,) = dashboard.get("users")["rows"]
        since = int(pool.out("condor_status", "-absent", "-af", "LastHeardFrom"))

    assert down == {"name": "elm", "since": since}
    assert (user["cores"], user["fair_share"], user["jobs"]) == (3, 4, {"running": 1, "idle": 0, "held": 1})
    promtool("check", "metrics", text=text)
    values = samples(text)
    expected = {
        ("roost_daemon_up", "schedd"): 1,
        ("roost_nodes", "up"): 1,
        ("roost_node_down_since_timestamp_seconds", "elm"): since,
        ("roost_cores_reserved",): 3,
        ("roost_memory_reserved_bytes",): 256 << 20,
        ("roost_jobs", "held"): 1,
        ("roost_jobs", "idle"): 0,
        ("roost_user_cores", user["name"]): 3,
        ("roost_jobs_ended_total", "succeeded"): 1,
        ("roost_jobs_ended_total", "failed"): 1,
    }
    assert {key: values[key] for key in expected} == expected
    assert values["roost_memory_used_bytes",] < 256 << 20
    assert 0 < values["roost_node_disk_free_bytes", "ash"] < values["roost_node_disk_size_bytes", "ash"]
    names = {name for name, *_ in values}
    assert set(re.findall(r"roost_\w+", (EXAMPLE / "alerts.yml").read_text())) <= names
    assert set(re.findall(r"roost_\w+", (ROOT / "docs/reference/metrics.md").read_text())) == names


def test_labels_are_capped_and_a_stopped_pool_has_no_values(start_pool, monkeypatch):
    monkeypatch.setattr("roost.dashboard.users.MAX_USERS", 2)
    monkeypatch.setattr("roost.dashboard.metrics.MAX_NODES", 1)
    pool = start_pool(nodes={"one": "", "two": ""})
    for name in "abc":
        pool.submit(f"executable = /bin/true\nhold = true\naccounting_group_user = {name}\nqueue")
    with Pool(load(str(pool.dir / "condor_config"))) as client:

        def scrape():
            return samples(MetricsReader().read(client).body.decode())

        pool.wait_for(lambda: scrape()["roost_users",] == 3, "all the submitters")
        names = [name for name, *_ in scrape()]
        assert (names.count("roost_user_jobs"), names.count("roost_node_load")) == (2 * 3, 1)
        pool.down()
        assert scrape() == {("roost_daemon_up", name): 0 for name in ("collector", "negotiator", "schedd")}


class PagedUsage:
    """A schedd's usage totals, with a page for each day."""

    def __init__(self, today, jobs_by_day):
        self.now, self.jobs_by_day, self.days_read = today * DAY_S, jobs_by_day, []

    def usage(self, request):
        self.days_read.append(day := request.since // DAY_S)
        more_since = (day + 1) * DAY_S if day + 1 < len(self.jobs_by_day) else None
        return UsagePage([((), Totals(self.jobs_by_day[day]))], more_since)


def test_older_totals_are_read_once_unless_the_clock_goes_back():
    totals = UsageSum()
    for today, jobs_by_day, days_read in [
        (2.5, [1, 2, 3], [0, 1, 2]),
        (2.6, [1, 2, 4], [2]),
        (0.5, [5, 2, 4], [0, 1, 2]),
    ]:
        pool = PagedUsage(today, jobs_by_day)
        assert (totals.read(pool).jobs, pool.days_read) == (sum(jobs_by_day), days_read)
