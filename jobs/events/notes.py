"""The notes of a submit event as attributes. HTCondor 25 writes a ClassAd, and 23 only a node's name."""

from contextlib import suppress

from roost.classads import ClassAd, ParseError
from roost.classads.formats.native import read_new

from .. import attributes as attr

_NODE_PREFIX = "DAG Node: "


def structured_notes(line: str) -> ClassAd:
    """What the first line of notes says, in either form. Free text says nothing."""
    if line.startswith(_NODE_PREFIX):
        return ClassAd({attr.DAG_NODE_NAME: line.removeprefix(_NODE_PREFIX).strip()})
    with suppress(ParseError):
        if line.startswith("["):
            return read_new(line)[0]
    return ClassAd()
