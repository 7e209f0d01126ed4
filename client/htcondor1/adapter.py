"""Calls version 2 for version 1, converting enumerations, keywords, ads and errors on the way."""

from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from .. import classad1, classad2
from .errors import raising

Class = TypeVar("Class", bound=type)

_OLD_KEYWORDS = {"requirements": "constraint", "attr_list": "projection", "attrs": "projection"}


class Enumeration(IntEnum):
    """A member prints as its name. `version2` is the enumeration with the same numbers in version 2."""

    version2: Any

    def __str__(self) -> str:
        return self.name


def enumeration(name: str, version2: Any) -> Any:
    members = {key: int(member) for key, member in version2.__members__.items()}
    made: Any = Enumeration(name, members, module=__package__)  # type: ignore[call-arg,arg-type]
    made.version2 = version2
    made.names, made.values = dict(made.__members__), {int(member): member for member in made}
    return made


def adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        converted = {_OLD_KEYWORDS.get(name, name): _argument(value) for name, value in keywords.items()}
        with raising():
            return to_version1(function(*map(_argument, arguments), **converted))

    return call


def adapted_class(cls: Class) -> Class:
    """Adapt the constructor and the public methods of a subclass of version 2's class, inherited or not."""
    for base in reversed(cls.__mro__[:2]):
        for name, method in list(vars(base).items()):
            is_adapted = isfunction(method) and (name == "__init__" or not name.startswith("_"))
            if is_adapted and getattr(cls, name) is method:
                setattr(cls, name, adapted(method))
    return cls


def to_version1(result: object) -> Any:
    if type(result) is classad2.ClassAd:
        return classad1.ClassAd(result.ad)
    return list(map(to_version1, result)) if type(result) is list else result


def _argument(value: object) -> object:
    return value.version2(int(value)) if isinstance(value, Enumeration) else value
