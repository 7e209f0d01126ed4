import textwrap

import pytest

from roost.base.errors import UserError
from roost.client.admin.shared_pool.invitation import (
    MAX_INVITATION_CHARS,
    PREFIX,
    Invitation,
    read_invitation,
)


def invitation(name="carol@laptop", **settings):
    return Invitation("user", name, "secret", "certificate\n", {"BROKER_URL": "mqtts://head:8883"} | settings)


@pytest.mark.parametrize("between", ["", "\n", "\r\n  ", "\u00a0", "\u200b"])
def test_an_invitation_survives_being_pasted(between):
    pieces = textwrap.wrap(str(invitation()), 20)
    assert read_invitation("\ufeff" + between.join(pieces) + "\r\n") == invitation()


def test_any_missing_end_is_noticed():
    word = str(invitation())
    for length in range(len(PREFIX), len(word)):
        with pytest.raises(UserError, match="damaged"):
            read_invitation(word[:length])


@pytest.mark.parametrize("text", ["", "hello", PREFIX + "A" * MAX_INVITATION_CHARS], ids=len)
def test_other_text_is_refused(text):
    with pytest.raises(UserError, match="not an invitation"):
        read_invitation(text)


@pytest.mark.parametrize(
    "settings",
    [{"TIMEZONE": "UTC\ninclude command : id"}, {"TIMEZONE": "$ENV(HOME)"}, {"USER_JOB_WRAPPER": "x"}],
)
def test_it_sets_only_the_agreed_settings_to_plain_values(settings):
    with pytest.raises(UserError, match="damaged"):
        read_invitation(str(invitation(**settings)))


@pytest.mark.parametrize("name", ["carol", "0@laptop", "carol@../laptop", "a b@laptop", "carol@"])
def test_a_name_cannot_be_a_path_a_uid_or_a_topic(name):
    with pytest.raises(UserError, match="cannot be the name"):
        invitation(name).login  # noqa: B018
