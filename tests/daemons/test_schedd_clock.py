"""The schedd's machine has its clock set back, and nobody says so."""

import pytest
from roost.protocol.core import Now
from schedds import EPOCH, Bench

# EPOCH is at 08:00 UTC.
GATES = {
    "a window": ("TIMEZONE = UTC\nQUEUES = day\nQUEUE_day_DISPATCH_WINDOW = 08:00-17:00", {}),
    "start_after": ("", {"StartAfter": EPOCH}),
}


@pytest.mark.parametrize(("settings", "attributes"), GATES.values(), ids=GATES)
def test_a_job_waits_again(monkeypatch, settings, attributes):
    bench = Bench(settings)
    bench.submit(**attributes)
    assert bench.demand() == 1
    monkeypatch.setattr(Bench, "now", Now(EPOCH - 30, 1.0))
    bench.step()
    assert bench.demand() == 0
