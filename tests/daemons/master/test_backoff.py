import signal

import pytest

from roost.daemons.master.backoff import count_failure, delay_s


@pytest.mark.parametrize(
    ("exit_code", "delays"),
    [
        (1, [0, 0.1, 0.2, 3.2, 60]),
        (-signal.SIGSEGV, [0, 0.1, 0.2, 3.2, 60]),
        (-signal.SIGKILL, [0, 0.1, 0.2, 1, 1]),
    ],
)
def test_the_delay_doubles_up_to_a_ceiling(exit_code, delays):
    assert [delay_s(failures, exit_code, 60) for failures in (1, 2, 3, 7, 5000)] == delays


def test_a_steady_run_clears_the_count():
    assert (count_failure(7, uptime_s=1), count_failure(7, uptime_s=600)) == (8, 1)
