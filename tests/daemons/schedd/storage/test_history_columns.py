"""A search by the history's columns finds what evaluating every record finds, and reads few records."""

from random import Random

import pytest

from roost.classads import is_true, parse
from roost.daemons.schedd.requests.queries import with_ads
from roost.daemons.schedd.storage import history_columns, store
from roost.daemons.schedd.storage.history_prefilter import HistoryPrefilter
from roost.daemons.schedd.storage.records import ClusterRecord, Commit, Epoch, HistoryTransfer, JobRecord
from roost.daemons.schedd.storage.store import QueueStore
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

ALL = Selection()
VALUES = [
    *(0, 1, 2, True, False, 1.0, 0.0, -0.0, float("nan"), 2**53 + 1, float(2**53), 2**63 - 1),
    *("a", "A", "", "a" * 2000, b"undefined", b"error", b"B + 1", b"C", b"{1}", b"[x = B]", b'eval("B")'),
]
OPERANDS = [
    *("A", "b", "MY.C", "TARGET.A", ".A", "Missing", "CurrentTime", "ProcId", "ClusterId", "'(owners)'"),
    *("1", "0.0", '"a"', "undefined", "9007199254740992", "A.x", "size(A)", "string(B)", "unparse(C)", "!A"),
    *("(A - B + 1)", "(A ?: C)", "(A ? B : C)", 'MY["a"]', "isInteger(A)", "strcat(A, B)"),
]
OPERATORS = ["==", "!=", "<", ">=", "=?=", "=!=", "&&", "||", "*"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(history_columns, "BLOCK_SIZE", 20)


def add(queue, cluster, shared, owns, owner="ada"):
    jobs = [(JobId(cluster, proc), own | {"ProcId": proc}) for proc, own in enumerate(owns)]
    queue.commit(
        Commit(
            clusters=[(cluster, ClusterRecord(owner, "host", len(owns), shared | {"ClusterId": cluster}))],
            departures=[HistoryTransfer(job, owner, True, JobRecord(ad)) for job, ad in jobs],
            epochs=[Epoch(job, owner, "SPAWN" if job.proc % 3 else "EPOCH", ad) for job, ad in jobs],
        )
    )


def read(queue, constraint, selection=ALL, forwards=True, epoch_types=(), may_see=True):
    prefilter = constraint and HistoryPrefilter(parse(constraint), 5, lambda _: may_see)
    return list(queue.entries(selection, None, forwards, prefilter, epoch_types))


@pytest.mark.parametrize("seed", range(12))
def test_no_matching_record_is_ruled_out(seed):
    rng, queue = Random(seed), QueueStore(":memory:", 90)
    values, names = rng.sample(VALUES, rng.choice((2, 5, 15))), rng.choice(("ABC", "ABCab"))

    def ad():
        return {name: rng.choice(values) for name in rng.sample(names, rng.randint(0, 3))}

    def expression(depth):
        if not depth:
            return rng.choice(OPERANDS)
        return f"({expression(rng.randrange(depth))} {rng.choice(OPERATORS)} {expression(depth - 1)})"

    for cluster in range(1, 10):
        add(queue, cluster, ad(), [ad() for _ in range(rng.choice((1, 5, 30)))], rng.choice(("ada", "bob")))
    for _ in range(25):
        constraint = expression(rng.randint(1, 3))
        selection = rng.choice((ALL, ALL, Selection([JobId(7, WHOLE_CLUSTER), JobId(8, 0)], ["bob"])))
        search = selection, rng.random() < 0.5, rng.choice(((), ["EPOCH"], ["EPOCH", "SPAWN"]))
        found, expected = (
            [
                entry.serial
                for entry, ad in with_ads(entries)
                if is_true(parse(constraint).evaluate(ad, None, 5))
            ]
            for entries in (read(queue, constraint, *search), read(queue, None, *search))
        )
        assert found == expected, constraint


@pytest.mark.parametrize(
    "constraint", ["size == 25", "Twice == 50", "Shared && Size - 5 == 20", 'strcat(Size, Shared) == "251"']
)
def test_only_the_match_and_each_blocks_first_record_are_read(constraint):
    queue = QueueStore(":memory:", 100)
    add(queue, 1, {"Shared": 1, "Twice": b"2 * Size"}, [{"Size": size} for size in range(42)])
    assert [entry.id.proc for entry in read(queue, constraint)] == [0, 20, 25, 40, 41]


@pytest.mark.parametrize(
    ("values", "constraint", "matches"),
    [
        (["a", "Sample", "SAMPLE", "b"], 'A == "sample"', [1, 2]),
        (["z", "B", "b", "C"], 'A < "c"', [1, 2]),
        (["a", "É", "é", "b"], 'A != "é"', [0, 1, 3]),
        ([1, 2**63 - 1, 5, 6], "A + 1 < 0", [1]),
        ([1, 1 - 2**63, 5, 1], "A - 2 > 0", [1, 2]),
    ],
)
def test_whole_columns_are_compared_and_added_as_single_values_are(values, constraint, matches):
    queue = QueueStore(":memory:", 100)
    add(queue, 1, {}, [{"A": value} for value in values * 5])
    expected = {0} | {proc for proc in range(20) if proc % 4 in matches}  # A block's first is always read.
    assert {entry.id.proc for entry in read(queue, constraint)} == expected


@pytest.mark.parametrize("seed", range(8))
def test_no_record_that_a_pattern_matches_is_ruled_out(seed):
    rng, queue = Random(seed), QueueStore(":memory:", 100)
    pieces = [*"aab AB^$.*?+|", "{0}", "[ab]", "(?i)", "(?#c)", r"\\E", "(a|b)"]
    for cluster, value in enumerate(("a", "ab", "B", "b a", 7), 1):
        add(queue, cluster, {}, [{"A": value}] * 20)
    ads = list(with_ads(read(queue, None)))[1::20]
    for _ in range(150):
        pattern, options = "".join(rng.choices(pieces, k=rng.randint(1, 4))), rng.choice(("", "", "i", "x"))
        constraint = f'regexp("{pattern}", A, "{options}")'
        matching = {entry.serial for entry, ad in ads if parse(constraint).evaluate(ad, None, 5) is True}
        assert matching <= {entry.serial for entry in read(queue, constraint)}, constraint


@pytest.mark.parametrize("constraint", ["random(1) == 1", "Dice == 1", "Loop"])
def test_what_the_columns_cannot_settle_is_let_through(constraint):
    queue = QueueStore(":memory:", 100)
    add(queue, 1, {"Dice": b"random(1)", "Loop": b"Loop"}, [{}] * 20)
    assert len(read(queue, constraint)) == 20


@pytest.mark.parametrize(
    "constraint", ['Environment == "wrong"', 'Alias == "wrong"', 'regexp("wrong", TransferInput)']
)
@pytest.mark.parametrize(("may_see", "count"), [(True, 1), (False, 20)])
def test_a_private_value_rules_out_nothing_for_another_user(constraint, may_see, count):
    queue = QueueStore(":memory:", 100)
    add(queue, 1, {"Environment": "A=1", "Alias": b"Environment"}, [{"TransferInput": "s3://me:key@b"}] * 20)
    assert len(read(queue, constraint, may_see=may_see)) == count


@pytest.mark.parametrize(("module", "limit"), [(history_columns, "MAX_NAMES"), (store, "MAX_BLOCK_BYTES")])
def test_a_block_too_large_for_columns_is_read_whole(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    add(queue := QueueStore(":memory:", 100), 1, {}, [{}] * 20)
    assert len(read(queue, "false")) == 20


def test_a_block_of_many_distinct_values(monkeypatch):
    monkeypatch.setattr(history_columns, "BLOCK_SIZE", 600)
    add(queue := QueueStore(":memory:", 600), 1, {}, [{"Half": proc // 2} for proc in range(600)])
    assert [entry.id.proc for entry in read(queue, "Half == 280")] == [0, 560, 561]


def test_columns_are_trimmed_with_their_records_and_made_for_a_store_that_lacks_them(tmp_path):
    def blocks():
        return [block for block in range(5) if queue.columns["history"].size(block)]

    queue = QueueStore(path := str(tmp_path / "queue"), 40)
    for cluster in range(1, 5):
        add(queue, cluster, {}, [{}] * 20)
    assert blocks() == [2, 3]
    queue._db.execute("DROP TABLE columns")
    queue.close()
    queue = QueueStore(path, 40)
    assert blocks() == [2, 3]
    queue.close()
