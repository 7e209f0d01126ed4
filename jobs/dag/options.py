"""What condor_submit_dag's flags choose, and how that is passed on to condor_dagman.

A flag is its field's name, in any case, with or without - and _.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roost.base.errors import UserError
from roost.config.literals import to_boolean


class DagOptions(NamedTuple):
    """The options of condor_submit_dag. A field that is None takes its value from the configuration."""

    force: bool = False
    max_idle: int | None = None
    max_jobs: int | None = None
    max_pre: int | None = None
    max_post: int | None = None
    max_hold: int | None = None
    priority: int | None = None
    always_run_post: bool | None = None
    use_dag_dir: bool = False
    config: str = ""
    outfile_dir: str = ""
    lockfile: str = ""
    auto_rescue: int | None = None
    do_rescue_from: int | None = None
    rescue_file: str = ""
    load_save: str = ""
    do_recovery: bool = False
    dagman: str = ""
    notification: str = ""
    import_env: bool = False
    include_env: tuple[str, ...] = ()
    insert_env: tuple[str, ...] = ()
    batch_name: str = ""
    insert_sub_file: str = ""
    append: tuple[str, ...] = ()
    update_submit: bool = False
    do_recurse: bool = False
    suppress_notification: bool | None = None
    batch_id: str = ""
    acct_group: str = ""
    acct_group_user: str = ""
    submit_method: int | None = None

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "DagOptions":
        """Build options from flags by name, such as {"MaxIdle": 10, "force": True}. Raises UserError."""
        options = cls()
        for name, value in values.items():
            options = options.updated(name, value)
        return options

    def updated(self, flag: str, value: object = True) -> "DagOptions":
        """A copy with one more flag applied. A list-valued flag appends to its list."""
        key = _key(flag)
        if key in _WITHOUT_EFFECT:
            return self
        if key in _UNSUPPORTED:
            raise UserError(f"Roost does not support the DAG option {flag}.")
        if key in _OPPOSITES:
            key, value = _OPPOSITES[key], not _truth(flag, value)
        if (field := _FIELDS.get(key)) is None:
            raise UserError(f"{flag} is not an option of a DAG.", hint="See `condor_submit_dag -help`.")
        converted: Any = str(value)
        if _is_switch(field):
            converted = _truth(flag, value)
        elif isinstance(earlier := getattr(self, field), tuple):
            converted = (*earlier, *map(str, value if isinstance(value, list | tuple) else [value]))
        elif DagOptions.__annotations__[field] is not str:
            converted = _number(flag, value, may_be_negative=field == "priority")
        if converted and (rivals := [name for name in _CONFLICTS.get(field, ()) if getattr(self, name)]):
            dash, kind = ("-", "flag") if flag.startswith("-") else ("", "option")
            names = ",".join(dash + _flag_name(name) for name in rivals)
            raise UserError(f"{flag} can not be used with the following {kind}: {names}")
        return self._replace(**{field: converted})

    @property
    def names_start(self) -> bool:
        """Whether the user has named the rescue file or save point to resume from."""
        return bool(self.do_rescue_from or self.rescue_file or self.load_save)

    def for_subdag(self) -> "DagOptions":
        """The options that a sub-DAG inherits."""
        return DagOptions(update_submit=True)._replace(
            **{name: getattr(self, name) for name in _INHERITED_BY_SUBDAG}
        )


THROTTLES = ("max_idle", "max_jobs", "max_pre", "max_post", "max_hold")

_INHERITED_BY_SUBDAG = (
    *("force", "use_dag_dir", "auto_rescue", "outfile_dir", "dagman", "notification"),
    *("import_env", "include_env", "insert_env", "suppress_notification", "submit_method"),
)
_ONLY_FOR_SUBMITTING = frozenset(
    {
        "batch_name",
        "insert_sub_file",
        "append",
        "update_submit",
        "do_recurse",
        "batch_id",
        "acct_group",
        "acct_group_user",
    }
)
_FIELDS = {name.replace("_", ""): name for name in DagOptions._fields} | {
    "recurse": "do_recurse",
    "configfile": "config",
    "savefile": "load_save",
    "postrun": "always_run_post",
    "dorecov": "do_recovery",
    "dagmanpath": "dagman",
    "getfromenv": "include_env",
    "addtoenv": "insert_env",
    "appendfile": "insert_sub_file",
    "appendlines": "append",
}
_OPPOSITES = {
    "dontalwaysrunpost": "alwaysrunpost",
    "norecurse": "dorecurse",
    "dontsuppressnotification": "suppressnotification",
}
_CONFLICTS = {
    "load_save": ("do_recovery", "do_rescue_from", "rescue_file"),
    "do_recovery": ("load_save",),
    "do_rescue_from": ("load_save", "rescue_file"),
    "rescue_file": ("load_save", "do_rescue_from"),
}
_UNSUPPORTED = frozenset(
    {"remoteschedd", "schedddaemonadfile", "scheddaddressfile", "valgrind", "runvalgrind"}
)
# Flags that only tune HTCondor's internals. True marks those that take a value.
_WITHOUT_EFFECT = {
    **dict.fromkeys(("p", "l", "debug", "debuglevel", "csdversion"), True),
    **dict.fromkeys(("f", "verbose", "allowversionmismatch", "dosubmit"), False),
}


def to_arguments(paths: Sequence[str], options: DagOptions) -> list[str]:
    """condor_dagman's command line."""
    words = [word for path in paths for word in ("-Dag", path)]
    for field, value in options._asdict().items():
        flag = "-" + _flag_name(field)
        if field in _ONLY_FOR_SUBMITTING or value == DagOptions._field_defaults[field]:
            continue
        if _is_switch(field):
            words.append(flag if value else f"-Dont{flag[1:]}")
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words += [flag, str(item)]
    return words


def from_arguments(arguments: Sequence[str]) -> tuple[list[str], DagOptions]:
    """The inverse of `to_arguments`, which also reads what HTCondor's condor_submit_dag writes."""
    paths, options, words = [], DagOptions(), iter(arguments)
    for word in words:
        key = _key(word)
        if not word.startswith("-"):
            paths.append(word)
        elif not (
            key == "dag" or _WITHOUT_EFFECT.get(key) or (key in _FIELDS and not _is_switch(_FIELDS[key]))
        ):
            options = options.updated(word)
        elif (value := next(words, None)) is None:
            raise UserError(f"{word} needs a value after it.")
        elif key == "dag":
            paths.append(value)
        else:
            options = options.updated(word, value)
    if not paths:
        raise UserError("No DAG file was given.")
    return paths, options


def option_types() -> dict[str, str]:
    """Each option's name, and the type of its value."""
    numbers = {name for name, kind in DagOptions.__annotations__.items() if kind == int | None}
    return {
        _flag_name(field): "bool" if _is_switch(field) else "int" if field in numbers else "str"
        for field in DagOptions._fields
    }


def _flag_name(field: str) -> str:
    return field.title().replace("_", "")


def _key(flag: str) -> str:
    return flag.lower().replace("-", "").replace("_", "")


def _is_switch(field: str) -> bool:
    return DagOptions.__annotations__[field] in (bool, bool | None)


def _truth(flag: str, value: object) -> bool:
    if (truth := to_boolean(str(value))) is None:
        raise UserError(f"{flag} needs true or false, not '{value}'.")
    return truth


def _number(flag: str, value: object, may_be_negative: bool) -> int:
    try:
        number = int(value if isinstance(value, int) else str(value))
    except ValueError:
        raise UserError(f"{flag} needs a whole number, not '{value}'.") from None
    if number < 0 and not may_be_negative:
        raise UserError(f"{flag} cannot be negative.")
    return number
