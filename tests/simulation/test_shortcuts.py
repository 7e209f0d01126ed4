"""A shortcut is invisible: with it on or off, starts, outputs, events and history are the same."""

import pytest
import shortcuts
from generated_work import play
from observations import differences
from shortcuts import replacing

from roost.jobs.policy import CheckFrequency

SEEDS = 20


def what_differs(seed, names):
    fast = play(seed)
    with pytest.MonkeyPatch.context() as patch:
        shortcuts.turn_off(names, patch.setattr)
        return differences(fast, play(seed, shortcuts.settings_without(names)))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_all_shortcuts_together_are_invisible(seed):
    assert what_differs(seed, shortcuts.SIMULATED) == {}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(shortcuts.SIMULATED, SEEDS)))
def test_each_shortcut_alone_is_invisible(seed, name):
    assert what_differs(seed, [name]) == {}


def giving(value):
    return lambda _: lambda *arguments: value


def ignoring_memory(real):
    def basis(self, ad):
        found = real(self, ad)
        return found._replace(keys=found.keys - {"requestmemory"})

    return basis


def once_for_each_node(real):
    def send(self, run, claim, inputs):
        earlier = claim.node.shared_version
        real(self, run, claim, inputs)
        if earlier:
            self._step.actions[-1].message.shared = None

    return send


def minding_case(real):
    def equals_text(attribute, text, wanted, general):
        exact = real(attribute, text, wanted, general)
        return lambda my, target, now: my.attrs.get(attribute.key) != text.upper() and exact(my, target, now)

    return equals_text


SABOTAGE = {
    "submit recipe": ("roost.jobs.submit.job_template:JobTemplate.changes", giving({})),
    "specialised comparisons": ("roost.classads.compiler:_equals_text", minding_case),
    "autoclusters": ("roost.daemons.schedd.claims.autoclusters:Autoclusters._basis", ignoring_memory),
    "cluster ad sent once": ("roost.daemons.schedd.runs.dispatch:Dispatcher._send", once_for_each_node),
    "event formatted once": (
        "roost.daemons.schedd.storage.user_log:_PER_JOB_ATTRIBUTES",
        lambda _: frozenset(),
    ),
    "history prefilter": (
        "roost.daemons.schedd.storage.history_prefilter:HistoryPrefilter.candidates",
        giving([]),
    ),
    "negotiator's indexes": ("roost.matching.negotiation.search.slot_index:fingerprint", giving(())),
    "selective periodic policy": ("roost.jobs.policy:_check_frequency", giving(CheckFrequency.ON_CHANGE)),
}
"""For a shortcut, a fault in the code that only it runs."""


@pytest.mark.parametrize("name", SABOTAGE)
def test_a_broken_shortcut_is_noticed(monkeypatch, name):
    shortcuts.turn_off(["expressions compiled once"], monkeypatch.setattr)  # No faulty code is kept.
    replacing(*SABOTAGE[name])(monkeypatch.setattr)
    assert any(what_differs(seed, [name]) for seed in range(SEEDS))
