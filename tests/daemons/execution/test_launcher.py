"""Building a job's launch from its ad and the machine's settings."""

import pytest

from roost.classads import ClassAd
from roost.config import Config
from roost.config.macros import Location
from roost.daemons.execution.launcher import Launcher


@pytest.mark.parametrize(
    ("increment", "nice"),
    [("7.9", 7), ("1e300", 19), ('real("INF")', 19), ('real("-INF")', 2), ('real("NaN")', 2), ('"9"', 2)],
)
def test_any_renice_increment_gives_a_valid_niceness(increment, nice):
    config = Config()
    config.define("JOB_RENICE_INCREMENT", increment, Location("test"))
    launch = Launcher(config).launch(ClassAd({"QueueNice": 2}), 0, "/bin/true", "/", "/", {}, {})
    assert launch.nice == nice
