"""Which account a job gets, with the machine's real accounts and a registry of the test's own."""

import pytest
from prerequisites import need
from trees import needs_root

from roost.config import Config
from roost.daemons.execution.isolation import namespaces, uid_registry
from roost.daemons.execution.isolation.leases import AccountLeases, AccountRequest
from roost.daemons.execution.isolation.uid_registry import UidRegistry

pytestmark = needs_root


@pytest.fixture
def registry(tmp_path):
    return lambda: UidRegistry(Config.from_text(f"LOCAL_DIR = {tmp_path}\nUID_REGISTRY = {tmp_path}/uids"))


@pytest.fixture
async def nodes(registry):
    """Two startds on one machine."""
    need(namespaces.are_available(), "mount namespaces, without which accounts are added to the machine")
    both = [AccountLeases(registry(), name) for name in "ab"]
    yield both
    for node in both:
        await node.finish()


CHOICES = {
    "the owner": (AccountRequest("daemon", True, "bin"), "daemon"),
    "another domain": (AccountRequest("daemon", False, "bin"), "bin"),
    "no such account": (AccountRequest("no-such-user", True, "bin"), "bin"),
    "never root": (AccountRequest("root", True, "bin"), "bin"),
    "no slot account": (AccountRequest("daemon", False, ""), "roost"),
}


@pytest.mark.parametrize(("request_", "expected"), CHOICES.values(), ids=CHOICES)
async def test_whose_account_a_job_gets(nodes, request_, expected):
    assert (await nodes[0].acquire("s", request_)).account.name.partition("-")[0] == expected


@pytest.mark.parametrize("slot_account", ["", "bin"])
async def test_users_never_share_a_uid(nodes, slot_account):
    users = [(node, schedd, name) for node in nodes for schedd in "st" for name in ("ada", "bo")]
    leases = [
        await node.acquire(schedd, AccountRequest(name, False, slot_account)) for node, schedd, name in users
    ]
    assert len({lease.account.uid for lease in leases}) == len(users)


async def test_an_owner_and_a_slot_do_not_share_an_account(nodes):
    await nodes[0].acquire("s", AccountRequest("bin", True, ""))
    assert [
        (await node.acquire("s", AccountRequest("ada", False, "bin"))).is_generated for node in nodes
    ] == [True] * 2


async def test_a_slots_account_passes_on_once_its_last_job_ends(nodes):
    node, ada, bo = nodes[0], *(AccountRequest(name, False, "bin") for name in ("ada", "bo"))
    first, second = await node.acquire("s", ada), await node.acquire("s", ada)
    node.release(first)
    assert (second.account.name, (await node.acquire("s", bo)).is_generated) == ("bin", True)
    node.release(second)
    assert (await node.acquire("s", bo)).account.name == "bin"


def test_each_user_keeps_a_uid_of_their_own_until_none_is_left(registry, monkeypatch):
    monkeypatch.setattr(uid_registry, "_usable_uids", lambda: range(61_000, 61_020))
    given = {name: registry().account(name).uid for name in map(str, range(20))}
    assert sorted(given.values()) == list(range(61_000, 61_020))
    assert {name: registry().account(name).uid for name in reversed(given)} == given
    with pytest.raises(OSError, match="every uid from 61000 to 61019 is taken"):
        registry().account("one more")


def test_a_uid_that_has_an_account_is_not_given_out(registry, monkeypatch):
    monkeypatch.setattr(uid_registry, "_usable_uids", lambda: range(2))
    with pytest.raises(OSError, match="is taken"):
        registry().account("ada")
