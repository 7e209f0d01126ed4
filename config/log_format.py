"""How an event log is written, and the keywords with which settings choose that."""

from typing import Any, Literal, NamedTuple

from roost.base.text import split_list

KEYWORDS = "XML, JSON, ISO_DATE, UTC, SUB_SECOND and LEGACY, each with or without ! before it"


class LogFormat(NamedTuple):
    """The syntax of a log's events, and the form of their times."""

    syntax: Literal["text", "xml", "json"] = "text"
    iso_date: bool = True
    utc: bool = False
    sub_second: bool = False

    def with_options(self, text: str) -> "LogFormat":
        """Apply keywords such as `JSON, !UTC` in turn. Raises ValueError for an unknown one."""
        fields: dict[str, Any] = self._asdict()
        for word in split_list(text.lower()):
            name, is_on = word.removeprefix("!"), not word.startswith("!")
            if name in ("xml", "json"):
                if is_on or fields["syntax"] == name:
                    fields["syntax"] = name if is_on else "text"
            elif name in ("iso_date", "utc", "sub_second"):
                fields[name] = is_on
            elif name != "legacy":
                raise ValueError(word)
            elif is_on:
                fields.update(iso_date=False, utc=False, sub_second=False)
            else:
                fields["iso_date"] = True
        return LogFormat(**fields)


PLAIN = LogFormat()
