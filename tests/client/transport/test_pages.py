"""Answers of several pages, of which the client asks for each next one ahead."""

from itertools import islice

import psutil
import pytest

from roost.client.pool import Pool
from roost.config import load
from roost.daemons.collector.ads import ADS_PER_PAGE
from roost.daemons.schedd.requests.queries import PAGE_JOBS
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

JOBS = 2 * PAGE_JOBS + 7


@pytest.fixture
def client(pool):
    pool.submit(f"executable = /bin/true\nhold = true\nqueue {JOBS}")
    with Pool(load(pool.env["CONDOR_CONFIG"])) as client:
        yield client


def procs(ads):
    return [ad["ProcId"] for ad in ads]


def test_a_limit_counts_across_pages(client):
    for limit in (None, 0, PAGE_JOBS, PAGE_JOBS + 1, JOBS + 1):
        assert procs(client.jobs(attributes=[], limit=limit)) == list(range(JOBS))[:limit]


def test_other_requests_get_their_own_answers_between_pages(client):
    seen = []
    for ad in client.jobs(attributes=[]):
        seen.append(proc := ad["ProcId"])
        if proc % 900 == 0:
            assert procs(client.jobs(Selection([JobId(1, proc)]))) == [proc]
    assert seen == list(range(JOBS))


def test_a_reader_that_stops_leaves_no_connection_and_no_answer(client):
    before = psutil.Process().num_fds()
    for _ in range(5):
        assert procs(islice(client.jobs(attributes=[]), 3)) == [0, 1, 2]
    assert psutil.Process().num_fds() <= before
    assert procs(client.jobs(Selection([JobId(1, 5)]))) == [5]


def test_reading_goes_on_after_the_schedd_is_killed(pool, client):
    ads = client.jobs(attributes=[])
    first = procs(islice(ads, 10))
    pool.kill("schedd")
    assert first + procs(ads) == list(range(JOBS))


def test_the_collectors_pages_have_every_slot_once(start_pool):
    large = f"NUM_CPUS = {ADS_PER_PAGE}\nMEMORY = {ADS_PER_PAGE}\nNUM_SLOTS = {ADS_PER_PAGE}"
    pool = start_pool(nodes={"a": large, "b": ""})
    names = sorted(["slot1@b", *(f"slot{number + 1}@a" for number in range(ADS_PER_PAGE))])
    with Pool(load(pool.env["CONDOR_CONFIG"])) as client:
        assert sorted(ad["Name"] for ad in client.ads(attributes=[])) == names
        assert [ad["Name"] for ad in client.slots()] == names
