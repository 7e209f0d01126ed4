"""Matches that are under way, peers that come and go, and the cost of a cycle."""

from negotiator_harness import SCHEDD, NegotiatorHarness

from roost.classads import spent
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import NEVER, Connected, Log, Lost, Received
from roost.protocol.messages.matchmaking import Demand, Match, NodeGone, ResourceRequest
from roost.protocol.messages.requests import QueryPriorities

COSTLY = b'size(split(strcat(Padding, TARGET.Name), "x")) < 0'
PADDING = "x " * 10_000


def tell(pool, *, seen=0, version=None, **fields):
    pool.step(Received(SCHEDD, Demand(version or pool.significant.version, seen, **fields)))


def test_a_match_holds_its_slot_until_it_times_out():
    pool = NegotiatorHarness("MATCH_TIMEOUT = 30")
    pool.answering = False
    pool.node("a", Cpus=2)
    pool.node("b", static=1)
    pool.want(9)
    pool.set("slot1@a", LoadAvg=0.5)
    pool.set("slot1@b", LoadAvg=0.5)
    pool.advance(29)
    assert len(pool.matches) == 3
    pool.advance(2)
    assert len(pool.matches) == 6


def test_a_count_allows_for_matches_that_the_schedd_has_not_seen():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=8)
    request = pool.want(3)
    tell(pool, seen=0, requests=[ResourceRequest(request, 4)])
    assert len(pool.matches) == 3 + 1
    tell(pool, seen=3, requests=[ResourceRequest(request, 4)])
    assert len(pool.matches) == 3 + 4


def test_the_requests_of_a_limited_queue_share_its_capacity():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=16)
    pool.rooms = {"short": 3}
    pool.want(5, "ada", queue="short", step=False)
    pool.want(5, "bob", queue="short", step=False)
    pool.want(4, "cy")
    assert pool.held() == {"ada": 2, "bob": 1, "cy": 4}
    tell(pool, capacities={"short": 4})
    assert pool.held() == {"ada": 2, "bob": 2, "cy": 4}
    tell(pool, seen=8)
    assert pool.held() == {"ada": 5, "bob": 5, "cy": 4}


def test_a_node_that_keeps_refusing_is_asked_less_and_less():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.refusing = True
    pool.want(1)
    assert len(pool.matches) == 2
    pool.advance(600)
    assert len(pool.matches) < 25
    pool.refusing = False
    pool.node("b", Cpus=8)
    assert [match.slot for match in pool.claims.values()] == ["slot1@b"]


def test_a_malformed_request_is_logged_and_the_rest_are_served():
    pool = NegotiatorHarness()
    pool.node("a")
    tell(pool, requests=[ResourceRequest(77, 1, {"Requirements": b"1 +"}, "ada@pool")])
    pool.want(1)
    assert [action.text for action in pool.other_actions if isinstance(action, Log)] == ["refused a request"]
    assert len(pool.matches) == 1


def test_requests_formed_before_machines_read_more_must_wait():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=1, Start=b"TARGET.Team isnt 1")
    request = pool.want(2)
    tell(pool, seen=1, version=pool.significant.version - 1)
    pool.node("b")
    assert pool.hosts() == ["a"]
    pool.update(request, 1)
    assert pool.hosts() == ["a", "b"]


def in_use(pool):
    return pool.ask(QueryPriorities()).ads[-1]["WeightedResourcesUsed"]


def test_an_absent_schedds_claims_count_while_their_node_shows_them():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(9)
    pool.step(Lost(SCHEDD))
    assert in_use(pool) == 4
    pool.step(Received(COLLECTOR, NodeGone(pool.matches[0].node)))
    assert in_use(pool) == 0


def test_a_claim_that_ended_before_its_schedd_was_missed_stops_counting():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=4)
    pool.want(2)
    pool._vacate(pool.matches[0].claim)
    pool.step()
    pool.step(Lost(SCHEDD))
    assert in_use(pool) == 1


def test_a_schedd_that_is_lost_twice_before_it_speaks_has_its_claim_closed_once():
    pool = NegotiatorHarness("MATCH_TIMEOUT = 30")
    pool.answering = False
    pool.node("a")
    pool.want(1)
    pool.step(Lost(SCHEDD))
    pool.advance(31)
    pool.core.step([Connected(SCHEDD), Lost(SCHEDD), Connected(SCHEDD)], pool.now)
    tell(pool)
    assert in_use(pool) == 0


def test_claims_go_on_counting_while_the_broker_is_away():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=4)
    pool.want(2)
    pool.step(Lost(COLLECTOR), Lost(SCHEDD))
    assert in_use(pool) == 2


def test_a_returning_schedd_says_which_claims_it_has():
    pool = NegotiatorHarness("SOLVER_LIMIT = 3")
    pool.node("a", Cpus=8)
    pool.want(1)
    older = Match("older", 5, pool.matches[0].node, "slot1@a", "ada@pool", 2, {"solver": 2})
    pool.core.step([Lost(SCHEDD), Connected(SCHEDD)], pool.now)
    tell(pool, held=[older])
    assert in_use(pool) == 2
    pool.want(9, ConcurrencyLimits="solver")
    assert in_use(pool) == 3


def test_slots_are_forgotten_with_the_collector():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.step(Lost(COLLECTOR))
    pool.want(1)
    assert not pool.matches
    pool.step(Connected(COLLECTOR))
    pool.node("a")
    assert pool.hosts() == ["a"]


def work_of(deed):
    before = spent()
    deed()
    return spent() - before


def test_an_unmatchable_request_is_not_evaluated_until_what_it_reads_changes():
    pool = NegotiatorHarness()
    pool.node("a", static=20)
    wish = {"Requirements": b"regexp(Pattern, TARGET.Name)", "Pattern": "^rack"}
    assert work_of(lambda: pool.want(1, **wish)) > 0
    assert work_of(lambda: pool.want(1, "bob", priority=5, Colour="red", **wish)) == 0
    assert work_of(lambda: pool.set("slot1@a", Memory=2000)) == 0


def test_a_clause_is_evaluated_once_for_alike_slots():
    def work(slots):
        pool = NegotiatorHarness()
        pool.node("a", static=slots)
        return work_of(lambda: pool.want(1, Requirements=b'TARGET.Machine == "b"'))

    assert work(100) == work(1)


def test_a_job_behind_many_unmatchable_ones_does_not_wait_for_them():
    pool = NegotiatorHarness()
    pool.node("a", static=100)
    for rack in range(600):
        pool.want(1, step=False, Rack=rack, Requirements=b'regexp(strcat("^rack", Rack), TARGET.Name)')
    at_once = work_of(lambda: pool.want(1))
    assert len(pool.matches) == 1
    assert work_of(lambda: pool.advance(60)) > 3 * at_once
    assert pool.core.wake_at == NEVER


def test_a_long_queue_of_different_jobs_keeps_its_order():
    pool = NegotiatorHarness()
    pool.node("a", static=20)
    queue = [
        pool.want(1, step=False, Serial=serial, Requirements=b"TARGET.SlotID + Serial == Serial + 1")
        for serial in range(3000)
    ]
    pool.step()
    pool.advance(60)
    for _ in range(3):
        pool.close(*pool.claims)
    assert [match.request for match in pool.matches] == queue[:4]


def test_a_costly_request_is_served_in_slices_after_the_others():
    pool = NegotiatorHarness()
    pool.node("a", static=30)
    wish = {"Requirements": COSTLY + b" || TARGET.SlotID == 1", "Padding": PADDING}
    first_slice = work_of(lambda: pool.want(1, **wish))
    assert work_of(lambda: pool.want(1, "bob", Requirements=b"SlotID > 1")) < first_slice / 10
    assert pool.held() == {"bob": 1}
    assert work_of(lambda: pool.advance(60)) > 3 * first_slice
    assert pool.held() == {"bob": 1, "ada": 1}
    assert pool.core.wake_at == NEVER


def test_a_costly_request_that_reads_the_time_is_still_served():
    pool = NegotiatorHarness()
    pool.node("a", static=2)
    due = int(pool.now.pool) + 10
    pool.want(1, Requirements=COSTLY + b" || time() > Due", Padding=PADDING, Due=due)
    pool.advance(30)
    assert pool.held() == {"ada": 1}
