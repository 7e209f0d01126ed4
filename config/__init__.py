"""The macro language and the one table of settings."""

from .loading import load
from .values import Config

__all__ = ["Config", "load"]
