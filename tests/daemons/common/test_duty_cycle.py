import pytest

from roost.daemons.common.duty_cycle import DutyCycle


def test_the_average_follows_the_load_and_forgets_a_burst():
    cpu_times = iter([0, 300, 300.5, 300.5])
    duty_cycle = DutyCycle(0, cpu_times.__next__)
    assert duty_cycle.at(0.5) == 0
    assert duty_cycle.at(600) == pytest.approx(0.5, abs=0.001)
    assert duty_cycle.at(601) == pytest.approx(0.5, abs=0.001)
    assert duty_cycle.at(1200) == pytest.approx(0, abs=0.001)
