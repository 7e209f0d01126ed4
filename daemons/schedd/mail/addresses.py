"""Which of users' words may be given to a mail program as an address."""

import re

_ADDRESS = re.compile(r"\w[\w.+=-]{0,63}@[a-z0-9][a-z0-9._-]{0,252}", re.ASCII | re.IGNORECASE)


def is_address(word: str) -> bool:
    """This is narrower than the standard: to a mail program -x is an option, |x a command and /x a file."""
    return _ADDRESS.fullmatch(word) is not None
