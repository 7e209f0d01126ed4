"""The classes of the slot index, against plain sets."""

import random
import tracemalloc

import pytest

from roost.classads import ClassAd
from roost.matching.negotiation.search.slot_index import IndexedSlot, SlotIndex

RACK = frozenset(["rack"])


def add_slot(index, number, rack):
    slot = IndexedSlot("node", f"slot{number}", ClassAd({"Rack": rack}))
    index.add(slot)
    index.classify(slot, slot.ad)
    return slot


@pytest.mark.parametrize("seed", range(10))
def test_a_class_has_exactly_the_slots_with_its_value(seed):
    chance, index = random.Random(seed), SlotIndex()
    index.track("rack")
    slots = [add_slot(index, number, chance.randrange(12)) for number in range(40)]
    partition = index.partition(RACK)
    for number in range(40, 340):
        slot = chance.choice(slots)
        if chance.random() < 0.3:
            index.remove(slot)
            slots.remove(slot)
            slots.append(add_slot(index, number, chance.randrange(30)))
        else:
            former, slot.ad = slot.ad, ClassAd({"Rack": chance.randrange(30)})
            index.classify(slot, former)
        partition.settle()
        for slot in slots:
            alike = [each.bit for each in slots if each.ad["Rack"] == slot.ad["Rack"]]
            slot_class = slot.classes[partition]
            assert (slot_class.mask, slot_class.size) == (sum(alike), len(alike))


def test_memory_for_each_slot_does_not_grow_with_the_pool_when_all_differ():
    def bytes_for_each(count):
        index = SlotIndex()
        for number in range(count):
            add_slot(index, number, number)
        tracemalloc.start()
        try:
            index.partition(RACK)
            return tracemalloc.get_traced_memory()[0] / count
        finally:
            tracemalloc.stop()

    assert bytes_for_each(20_000) < 1.5 * bytes_for_each(2_000)
