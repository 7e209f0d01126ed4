import enum
import pickle

import msgpack
import pytest

from roost.classads import UNDEFINED, ClassAd, ParseError, Reads, parse


def test_names_are_case_blind_and_keep_their_first_spelling():
    first, second = ClassAd({"TestColour": 1}), ClassAd({"testCOLOUR": 2})
    first["TESTCOLOUR"] = 3
    child = ClassAd({"TESTcolour": 4}, second)
    assert first.items() == [("TestColour", 3)]
    assert second.items() == second.project(["testcolour", "nope"]).items() == [("testCOLOUR", 2)]
    assert child.items() == [("testCOLOUR", 4)]


def test_a_child_covers_its_parent_and_never_changes_it():
    parent = ClassAd({"A": 1, "B": 2})
    child = ClassAd({"B": 3}, parent)
    assert (child["a"], child["b"], len(child), child.flattened().parent) == (1, 3, 2, None)
    del child["b"]
    assert child == parent
    with pytest.raises(KeyError):
        del child["a"]


def test_what_is_stored():
    status = enum.IntEnum("Status", "IDLE")
    ad = ClassAd({"text": "1 + 1", "literal": parse("-7"), "status": status.IDLE, "none": UNDEFINED})
    assert [(type(value), value) for value in ad.attrs.values()][:3] == [(str, "1 + 1"), (int, -7), (int, 1)]
    assert ad["none"] == parse("undefined")
    with pytest.raises(ParseError, match="64 bits"):
        ad["big"] = 2**63
    with pytest.raises(TypeError):
        ad["set"] = {1}


def test_typed_reads_fall_back_to_the_default():
    ad = ClassAd({"n": parse("TARGET.x * 1.5"), "s": "7", "inf": float("inf")})
    assert ad.integer("n", 0, -1, ClassAd({"x": 3})) == 4
    assert [ad.integer(name, 0, -1) for name in ("n", "s", "inf", "nope")] == [-1] * 4
    assert (ad.string("s", 0, None), ad.real("s", 0, None), ad.boolean("inf", 0, None)) == ("7", None, True)
    assert ad.real("inf", 0, None) is None


def test_wire_round_trip_through_msgpack():
    own = {"N": 1, "F": True, "S": "é", "Raw": "caf\udce9", "E": parse("x * 0.1"), "L": [{"a": 1 / 3}]}
    ad = ClassAd(own, ClassAd({"Inherited": 1}))
    received = ClassAd.from_wire(msgpack.unpackb(msgpack.packb(ad.to_wire())))
    assert received == ClassAd(own)
    assert (received.raw_string("raw", 0), received.string("raw", 0, None)) == ("caf\udce9", r"caf\xe9")
    assert pickle.loads(pickle.dumps(ad)) == ad


@pytest.mark.parametrize(
    "bad", [{"a b": 1}, {"": 1}, {7: 1}, {"x": None}, {"x": [1]}, {"x": 2**63}, {"x": b"1 +"}]
)
def test_a_bad_wire_ad_changes_nothing(bad):
    ad = ClassAd({"Kept": 1})
    with pytest.raises(ParseError):
        ad.update_wire({"Kept": 2, **bad})
    assert ad.items() == [("Kept", 1)]


def test_reads_follows_attributes_and_survives_a_cycle():
    ad = ClassAd({"R": parse("Cpus > Want && TARGET.Up"), "Want": parse("MY.Base + R + time()"), "Unread": 1})
    assert ad.reads(["R"]) == Reads(
        {"r", "want", "base", "cpus"}, {"cpus", "up"}, volatile=True, opaque=False
    )


def test_reads_includes_what_a_nested_ad_takes_from_around_it():
    ad = ClassAd({"R": parse("Gpu.Count"), "Gpu": {"Mem": 1}, "Count": 2})
    assert ad.evaluate("R", 0) == 2
    assert "count" in ad.reads(["R"]).own
