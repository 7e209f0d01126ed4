import subprocess
import sys

from roost.config import Config
from roost.daemons.common.logs import trim_output

WRITER = """
import sys, structlog
from roost.config import Config
from roost.daemons.common.logs import start_logging
start_logging(Config.from_text(f"LOG = {sys.argv[1]}\\nMAX_DEFAULT_LOG = 2000"), "schedd")
for number in range(200):
    structlog.get_logger().info("line", number=number, text="a\\nb")
"""


def test_a_log_is_bounded(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["schedd.log", "schedd.log.old"]
    assert all(path.stat().st_size <= 2000 for path in tmp_path.iterdir())
    assert "number=199" in (tmp_path / "schedd.log").read_text().splitlines()[-1]


def test_a_log_that_is_held_open_is_bounded(tmp_path):
    config = Config.from_text(f"LOG = {tmp_path}\nMAX_DEFAULT_LOG = 5")
    with (tmp_path / "broker.log").open("ab", buffering=0) as log:
        for line in (b"one\n", b"two\n", b"six\n"):
            log.write(line)
            trim_output(config, "broker")
    assert [(tmp_path / name).read_text() for name in ("broker.log.old", "broker.log")] == [
        "one\ntwo\n",
        "six\n",
    ]
