import getpass
import grp
import os

import pytest

from roost.base.errors import UserError
from roost.config import Config
from roost.config.access_lists import Access, system_groups

SHARED = "SHARED_POOL = true\nUID_DOMAIN = lab.org\nFULL_HOSTNAME = submit.lab.org\n"


def access(text, base=SHARED):
    return Access.from_config(
        Config.from_text(base + text), lambda user: {"ops"} if user == "olga" else set()
    )


@pytest.mark.parametrize(
    ("entry", "host", "fits"),
    [
        ("*", "laptop", True),
        ("alice@*", "laptop", True),
        ("Alice@*", "laptop", False),
        ("bob@*", "laptop", False),
        ("*@LAB.org", "laptop", True),
        ("*@other.org", "laptop", False),
        ("alice@laptop", "laptop", True),
        ("alice@lab.org/*.lab.org", "PC1.lab.org", True),
        ("alice@lab.org/*.lab.org", "laptop", False),
        ("alice/laptop", "laptop", True),
        ("*.lab.org", "pc1.lab.org", True),
        ("192.0.2.*", "192.0.2.7", True),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("alice@*/192.0.2.0/255.255.255.0", "192.0.2.7", True),
        ("192.0.2.0/24", "192.0.3.7", False),
        ("192.0.2.0/24", "laptop", False),
        ("*/{:local_ips:}", "submit.lab.org", True),
        ("127.0.0.0/8", "submit.lab.org", True),
        ("localhost", "laptop", False),
    ],
)
def test_an_entry_allows_and_denies_the_same_callers(entry, host, fits):
    assert (access(f"ALLOW_WRITE = {entry}").write_refusal("alice", host) is None) == fits
    assert (access(f"DENY_WRITE = {entry}").write_refusal("alice", host) is not None) == fits


@pytest.mark.parametrize(
    ("text", "read", "write", "administer"),
    [
        ("", True, True, False),
        ("ALLOW_WRITE = bob@*", True, False, False),
        ("ALLOW_READ = bob@*", False, False, False),
        ("ALLOW_READ = bob@*\nALLOW_WRITE = alice@*", True, True, False),
        ("ALLOW_READ = bob@*\nALLOW_WRITE = bob@*\nALLOW_ADMINISTRATOR = alice@*", True, True, True),
        ("ALLOW_ADMINISTRATOR = *\nDENY_ADMINISTRATOR = alice@*", True, True, False),
        ("ALLOW_ADMINISTRATOR = *\nDENY_WRITE = alice@*", True, False, False),
        ("ALLOW_ADMINISTRATOR = *\nDENY_READ = alice@*", False, False, False),
        ("DENY_WRITE = alice", True, False, False),
        ("ALLOW_WRITE = alice", True, False, False),
        ("QUEUE_SUPER_USERS = alice", True, True, True),
        ("QUEUE_SUPER_USERS = alice\nALLOW_ADMINISTRATOR = bob@*", True, True, False),
    ],
)
def test_levels(text, read, write, administer):
    rules = access(text)
    assert (rules.read_refusal("alice", "laptop") is None) == read
    assert (rules.write_refusal("alice", "laptop") is None) == write
    assert rules.is_administrator("alice", "laptop") == administer


def test_a_refusal_names_the_rule():
    rules = access("ALLOW_WRITE = bob@*\nDENY_WRITE = eve@*")
    assert (
        rules.write_refusal("eve", "pc") == "eve on pc may not submit or change jobs: DENY_WRITE has eve@*."
    )
    assert "ALLOW_WRITE has no entry such as al@*/pc" in rules.write_refusal("al", "pc")


def test_super_users():
    rules = access("QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS), al@lab.org, bob@other.org, %ops")
    assert [u for u in ("root", "al", "bob", "olga", "eve") if rules.is_super(u)] == ["root", "al", "olga"]


def test_another_sites_lists_leave_a_personal_pool_to_its_owner():
    rules = access("ALLOW_READ = +staff\nALLOW_WRITE = *.far.edu\nALLOW_ADMINISTRATOR = cm.far.edu", base="")
    assert rules.read_refusal("alice", "laptop") is rules.write_refusal("alice", "laptop") is None
    assert rules.is_super("alice")
    assert rules.is_administrator("alice", "laptop")
    assert access("DENY_WRITE = alice@*", base="").write_refusal("alice", "laptop")


@pytest.mark.parametrize("entry", ["+netgroup", "@staff", '"eve@*"', "al@* # not bob", "al@*/192.0.2.0/99"])
def test_an_entry_that_cannot_be_matched_is_refused(entry):
    with pytest.raises(UserError, match="<text>:4: DENY_WRITE has"):
        access(f"DENY_WRITE = {entry}")


def test_the_systems_groups_include_the_primary_one():
    assert grp.getgrgid(os.getgid()).gr_name in system_groups(getpass.getuser())
    assert system_groups("no-such-user") == set()
