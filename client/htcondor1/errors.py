"""Version 1's exceptions. Each is also the built-in ones that older programs catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..htcondor2 import HTCondorException
from ..pool import Refused
from ..transport.connection import Unreachable


class HTCondorEnumError(HTCondorException, ValueError, NotImplementedError): ...


class HTCondorIOError(HTCondorException, OSError, RuntimeError, ValueError): ...


class HTCondorInternalError(HTCondorException, RuntimeError, TypeError, ValueError): ...


class HTCondorLocateError(HTCondorException, OSError, RuntimeError, ValueError): ...


class HTCondorReplyError(HTCondorException, RuntimeError, ValueError): ...


class HTCondorTypeError(HTCondorException, TypeError, RuntimeError, ValueError): ...


class HTCondorValueError(HTCondorException, ValueError, RuntimeError): ...


@contextmanager
def raising(kind: type[HTCondorException] = HTCondorValueError) -> Iterator[None]:
    """Raise version 2's errors as version 1's: HTCondorIOError for a failed request, and else `kind`."""
    try:
        yield
    except (HTCondorException, ValueError) as error:
        if type(error) not in (HTCondorException, ValueError):
            raise
        from_pool = isinstance(error.__context__, Unreachable | Refused)
        raise (HTCondorIOError if from_pool else kind)(str(error)) from None
