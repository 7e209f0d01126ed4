import pytest

from roost.classads import ERROR, UNDEFINED, ClassAd, parse
from roost.jobs.match_expansion import expand_matched, match_changes, needs_expansion, rotated_history

SLOT = ClassAd(
    {"Name": "slot1@a", "OpSys": "LINUX", "Memory": 512, "Odd": 'a "$$(OpSys)"', "Big": "x" * 2000}
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run.$$(opsys).$$(Memory)", "run.LINUX.512"),
        ("$$(Missing:none) $$(Missing:) $$(OpSys:other)", "none  LINUX"),
        ("$$([TARGET.Memory / 2 + ProcId])", "259"),
        ('$$([strcat(split("a b")[1], "!")]) $$([1])', "b! 1"),
        ("$$(DOLLARDOLLAR)(OpSys)", "$$(OpSys)"),
        ("$$(Odd)", 'a "$$(OpSys)"'),
    ],
)
def test_expansion(text, expected):
    job = ClassAd({"ProcId": 3}, parent=ClassAd({"Args": text, "Cmd": "$$ $$("}))
    assert expand_matched(job, SLOT, 0).attributes == {"Args": expected}
    assert job["Args"] == text


def test_strings_within_an_expression_expand():
    job = ClassAd({"Both": parse('{"$$(Odd)", "$$([\\"q\\"])"}')})
    assert expand_matched(job, SLOT, 0).attributes["Both"].evaluate(None, None, 0) == ['a "$$(OpSys)"', "q"]


@pytest.mark.parametrize("body", ["Missing", "[Missing]", "[1 +]", "TARGET.Memory"])
def test_what_cannot_be_expanded_gives_htcondors_reason(body):
    with pytest.raises(ValueError, match="Cannot expand") as raised:
        expand_matched(ClassAd({"Args": f"$$({body})"}), SLOT, 0)
    assert str(raised.value) == f"Cannot expand $$ expression ({body})."


def test_growth_is_limited():
    with pytest.raises(ValueError, match="more than 1,048,576 characters"):
        expand_matched(ClassAd({"Args": "$$(Big)" * 600}), SLOT, 0)


def test_an_expansion_that_could_not_be_stored_is_refused():
    with pytest.raises(ValueError, match="Args: too long"):
        expand_matched(ClassAd({"Args": "$$(Bytes)" * 300}), ClassAd({"Bytes": "\udcff" * 1000}), 0)


def test_a_machine_attribute_that_could_not_be_stored_is_recorded_as_an_error():
    job, slot = ClassAd({"Words": "a " * 51_000}), ClassAd({"Rank": parse("split(TARGET.Words)")})
    assert match_changes(job, slot, 0, ["Rank"]) == {"MachineAttrRank0": ERROR}


def test_only_an_ads_own_attributes_need_expansion():
    cluster = ClassAd({"Args": "$$(OpSys)"})
    assert needs_expansion(cluster)
    assert not needs_expansion(ClassAd({"MATCH_EXP_Args": "$$(OpSys)"}, parent=cluster))


def test_a_match_is_recorded():
    job = ClassAd({"Args": "-m $$(Memory)", "JobMachineAttrs": "OpSys, Missing not-a-name"})
    assert match_changes(job, SLOT, 0, ["Memory"]) == {
        "MachineAttrMemory0": 512,
        "MachineAttrOpSys0": "LINUX",
        "MachineAttrMissing0": UNDEFINED,
    }
    assert expand_matched(job, SLOT, 0).records == {"MATCH_Memory": 512, "MATCH_EXP_Args": "-m 512"}


def test_histories_keep_their_length():
    job = ClassAd({"JobMachineAttrs": "Name", "JobMachineAttrsHistoryLength": 2, "LastMatchListLength": 3})
    for name in "abcd":
        job.update(rotated_history(job, 0))
        job.update(match_changes(job, ClassAd({"Name": name}), 0))
    assert [job.get(f"MachineAttrName{n}") for n in range(3)] == ["d", "c", None]
    assert [job.get(f"LastMatchName{n}") for n in range(4)] == ["d", "c", "b", None]
    assert rotated_history(job, 0) == {"MachineAttrName1": "d", "LastMatchName1": "d", "LastMatchName2": "c"}
