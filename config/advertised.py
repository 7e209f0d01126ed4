"""The settings that lists such as STARTD_ATTRS and SCHEDD_ATTRS turn into attributes of a daemon's ad."""

from collections.abc import Iterable

from roost.classads import Expr, ParseError, parse
from roost.classads.ad import is_name

from .values import Config


def advertised_settings(
    config: Config, names: Iterable[str], prefixes: tuple[str, ...] = ("",)
) -> dict[str, Expr]:
    """The value of each name, under the first prefix with which it is defined."""
    found = {}
    for name in (name.lstrip("+") for name in names):
        macro = next((prefix + name for prefix in prefixes if config.text(prefix + name)), None)
        if macro is None:
            continue
        text = config.text(macro) or ""
        try:
            if not is_name(name):
                raise ParseError("an attribute cannot have this name")
            found[name] = parse(text, old=True)
        except ParseError as error:
            # HTCondor runs such a configuration too.
            config.warnings.append(
                f"{config.where(macro)}: {macro} = {text} is left out of the ads: {error.reason}. "
                "A text needs double quotes."
            )
    return found
