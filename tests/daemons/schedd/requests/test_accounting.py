"""Whom a user may charge."""

import pytest
from schedd_harness import BOB, EVERYTHING, SHARED, ScheddHarness, ad

from roost.protocol.messages import requests
from roost.protocol.messages.common import Refusal

GROUPS = f"{SHARED}\nGROUP_NAMES = physics, physics.hep, chemistry\nGROUP_USERS_physics = ada\n"
ALLOWED = {
    "ada": True,
    "physics.ada": True,
    "nice-user.ada": True,
    "=undefined": True,
    "bob": False,
    "fresh": False,
    "physics.bob": False,
    "nice-user.bob": False,
    "chemistry.ada": False,
    "physics.hep.ada": False,
    "physics.fresh.ada": False,
    "Physics.ada": False,
    "fresh.ada": False,
    '=ifThenElse(time() > 5, "bob", "ada")': False,
}


@pytest.mark.parametrize(("name", "is_allowed"), ALLOWED.items())
def test_a_submission_and_an_edit_meet_one_rule(name, is_allowed):
    harness, values = ScheddHarness(GROUPS), ad({"AccountingGroup": name}).to_wire()
    harness.submit()
    answers = harness.submit(AccountingGroup=name), harness.ask(requests.Edit(EVERYTHING, values))
    assert [not isinstance(answer, Refusal) for answer in answers] == [is_allowed] * 2


@pytest.mark.parametrize("attributes", [{"AcctGroup": "chemistry"}, {"AcctGroupUser": "bob"}])
def test_the_parts_of_the_name_are_checked_too(attributes):
    assert isinstance(ScheddHarness(GROUPS).submit(**attributes), Refusal)


@pytest.mark.parametrize("settings", ["", f"{SHARED}\nACCOUNTING_SUPER_USERS = ada"])
def test_a_personal_pool_and_a_listed_user_may_use_any_name(settings):
    assert ScheddHarness(settings).submit(AccountingGroup="fresh.bob") == requests.Submitted()


def test_a_transform_may_assign_an_account():
    rule = 'JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = DEFAULT AccountingGroup "chemistry.all"'
    harness = ScheddHarness(GROUPS + rule)
    assert harness.submit(user=BOB) == requests.Submitted()
    assert harness.submit(user=BOB, AccountingGroup="chemistry.all") == requests.Submitted()
    assert isinstance(harness.submit(user=BOB, AccountingGroup="physics.bob"), Refusal)
