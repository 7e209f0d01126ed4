"""Version 1's exceptions. Each is also the built-in ones that older programs catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..classad2 import ClassAdException


class ClassAdEnumError(ClassAdException, TypeError): ...


class ClassAdEvaluationError(ClassAdException, TypeError, RuntimeError): ...


class ClassAdInternalError(ClassAdException, ValueError, RuntimeError): ...


class ClassAdOSError(ClassAdException, OSError, RuntimeError): ...


class ClassAdParseError(ClassAdException, ValueError, SyntaxError, RuntimeError): ...


class ClassAdTypeError(ClassAdException, TypeError, ValueError): ...


class ClassAdValueError(ClassAdException, ValueError, RuntimeError, TypeError): ...


@contextmanager
def raising(kind: type[ClassAdException]) -> Iterator[None]:
    """Raise version 2's errors as `kind`."""
    try:
        yield
    except (ClassAdException, TypeError) as error:
        raise kind(str(error)) from None
