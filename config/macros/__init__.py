"""The macro language that configuration and submit files share."""

from .functions import WORKING_FOLDER, Lookup, MacroError
from .lines import Lines, Where
from .reader import Reader, Statement
from .table import Definition, MacroTable
from .templates import Reads, Template, expand, template

__all__ = [
    "WORKING_FOLDER",
    "Definition",
    "Lines",
    "Lookup",
    "MacroError",
    "MacroTable",
    "Reader",
    "Reads",
    "Statement",
    "Template",
    "Where",
    "expand",
    "template",
]
