"""The macro language and the one table of settings.

`Config` and `load` are imported on first use, so that importing one light submodule stays cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Config", "load"]

if TYPE_CHECKING:
    from .loading import load
    from .values import Config
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".loading" if name == "load" else ".values", __name__), name)
