"""Events as ClassAds in XML or JSON, the two formats of a log other than text."""

from typing import Any

from roost.classads import ClassAd, Expr, ParseError
from roost.classads.formats.json import format_json, read_json
from roost.classads.formats.xml import format_xml, read_xml


def format_ad(attributes: dict[str, Any], syntax: str) -> str:
    ad = ClassAd(attributes)
    return format_xml(ad) if syntax == "xml" else format_json(ad) + "\n"


def parse_ad(text: str) -> dict[str, Any]:
    """The attributes of one ad as plain values. Empty if the text is damaged."""
    try:
        return _plain((read_xml if text.startswith("<") else read_json)(text)[0])
    except ParseError:
        return {}


def _plain(ad: ClassAd) -> dict[str, Any]:
    """As in a text log, an expression becomes its text."""
    values = {}
    for name, value in ad.items():
        if isinstance(value, Expr | ClassAd):
            nested = ad.evaluate(name, 0)
            value = _plain(nested) if isinstance(nested, ClassAd) else str(value)
        values[name] = value
    return values
