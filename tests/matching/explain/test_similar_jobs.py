"""Jobs share an explanation only if nothing that it reads tells them apart."""

import pytest

from roost.classads import ClassAd, parse
from roost.matching.explain.similar_jobs import WAIT_ATTRIBUTES, SimilarJobs


def ad(text):
    return ClassAd.from_wire(
        {name: value.encode() for name, value in (each.split(" = ") for each in text.split("; "))}
    )


CASES = {
    "an unread attribute": ("true", "TARGET.Cpus > A", ["A = 1; B = 1", "A = 1; B = 2", "A = 2"], "001"),
    "a number's type": ("true", "TARGET.Cpus / A > 0", ["A = 4", "A = 4.0", "A = 4"], "010"),
    "a chain that the first job lacks": (
        "true",
        "TARGET.Cpus > A",
        ["A = 1", "A = B; B = 1", "A = B; B = C; C = 1", "A = B; B = C; C = 9", "A = B; B = C; C = 9; D = 1"],
        "01233",
    ),
    "what a start time reads": ("true", "true", ["DeferralTime = A; A = 1", "DeferralTime = A; A = 2"], "01"),
    "what START reads": ("TARGET.A > 1", "true", ["A = 1", "A = 2", "A = 1; B = 1"], "010"),
    "eval in START": ('eval("TARGET.A > 1")', "true", ["A = 1", "A = 2"], "01"),
    "eval in the job": ("true", 'eval("A > 1")', ["A = 1", "A = 2"], "01"),
    "a computed name": ("true", "MY[K] > 1", ['K = "A"; A = 1', 'K = "A"; A = 2'], "01"),
}


@pytest.mark.parametrize(("start", "requirements", "jobs", "kinds"), CASES.values(), ids=CASES)
def test_kinds(start, requirements, jobs, kinds):
    slot = ClassAd({"Cpus": 2, "Requirements": parse("START"), "Start": parse(start)})
    similar, numbers = SimilarJobs([slot], 0, WAIT_ATTRIBUTES), {}
    keys = [similar.of(ad(f"ClusterId = 1; Requirements = {requirements}; {job}")) for job in jobs]
    assert "".join(str(numbers.setdefault(key, len(numbers))) for key in keys) == kinds
