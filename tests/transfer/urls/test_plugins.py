"""What a plug-in is told, and what is made of its answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classads import ClassAd
from roost.classads.formats import read_ads
from roost.protocol.messages.claims import ProcessExit
from roost.transfer.urls.plugins import FileRequest, Invocation, PluginOutput, described
from roost.transfer.urls.schemes import Plugin

FILE = FileRequest('x://h/"a" ]', "/s/é")
ASKED = {"LocalFileName": FILE.path, "Url": FILE.url}


@pytest.mark.parametrize(
    ("protocol", "ads"),
    [
        (2, [ASKED | {"PluginData": 1, "x_PluginData": 2}]),
        (4, [{"PluginData": 1}, {"x_PluginData": 2, "Protocol": "x"}, ASKED]),
    ],
)
def test_the_jobs_plugin_data_is_where_the_protocol_has_it(protocol, ads):
    job = ClassAd({"PluginData": 1, "x_PluginData": 2, "y_PluginData": 3})
    request = Invocation(Plugin("/p", protocol), [FILE], False, "/s").request(job)
    assert read_ads(request.decode(), "new") == list(map(ClassAd, ads))


@pytest.mark.parametrize("ad", [{}, {"SupportedMethods": 1}, {"SupportedMethods": "x", "ProtocolVersion": 3}])
def test_a_plugin_that_describes_itself_wrongly_is_refused(ad):
    with pytest.raises(ValueError, match=r"SupportedMethods|ProtocolVersion"):
        described("/p", ClassAd(ad))


NAMES = st.sampled_from(["TransferSuccess", "TransferError", "TransferUrl"])
VALUES = st.sampled_from(["true", "false", "7", '"text"', "{1}", "[a=1]", "undefined", "a + b", "]"])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.dictionaries(NAMES, VALUES), max_size=3))
def test_only_a_reported_success_is_one(ads):
    text = "".join(f"[{';'.join(f'{name}={value}' for name, value in ad.items())}]" for ad in ads)
    invocation = Invocation(Plugin("/p"), [FILE], True, "/s")
    results = invocation.results(PluginOutput(text.encode(), b""), ProcessExit(0))
    problem = invocation.problem(ProcessExit(0), results, b"message")
    is_sound = all(ad.get("TransferSuccess") == "true" and "]" not in ad.values() for ad in ads)
    assert (problem is None) == bool(ads and is_sound)
