"""The error for text that is not a valid expression or ad."""

_EXCERPT_CHARS = 30


class ParseError(ValueError):
    """A syntax error. `reason` says what is wrong, and `position` is its index in `text`."""

    def __init__(self, reason: str, text: str = "", position: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.text = text
        self.position = position

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.position) + 1

    @property
    def column(self) -> int:
        return self.position - self.text.rfind("\n", 0, self.position)

    def __str__(self) -> str:
        if not self.text:
            return self.reason
        line = f"line {self.line}, " if "\n" in self.text else ""
        return f"{self.reason} ({line}column {self.column})"


def excerpt(text: str) -> str:
    """The start of a user's text, quoted so that it cannot break a message's lines."""
    return repr(text if len(text) <= _EXCERPT_CHARS else text[:_EXCERPT_CHARS] + "...")
