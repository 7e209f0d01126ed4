"""Names of HTCondor's bindings for things that Roost does not have. They import, and raise when called."""

from typing import Any, NoReturn

from .session import HTCondorException

NO_CREDENTIALS = "Roost stores no credentials. Send a token or a proxy with transfer_input_files."
NO_TOKENS = "Roost has no tokens: it knows a user by account, or by the login that `roost join` saved."
NO_ADDED_DAEMONS = "Roost's master runs only Roost's own daemons."
NO_EXPORT = "Roost does not export jobs."
NO_RECORDS = "Roost keeps no records of users or projects. ALLOW_WRITE and DENY_WRITE say who may submit."
NO_OCUS = "Roost has no owned capacity units. Set a machine's START or RANK to keep it for its owner."


def unsupported(reason: str) -> Any:
    """A function or method that raises HTCondorException with the reason."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise HTCondorException(reason)

    refuse.__doc__ = reason
    refuse.__dict__["unsupported"] = reason
    return refuse


def unsupported_class(name: str, reason: str) -> type:
    """A class that annotations and `isinstance` can name, and that cannot be instantiated."""
    return type(name, (), {"__init__": unsupported(reason), "__doc__": reason, "unsupported": reason})
