"""The macro language that configuration and submit files share."""

from .expansion import MacroReads, Template, expand, template
from .functions import WORKING_FOLDER, Lookup, MacroError
from .lines import Lines, Location
from .reader import Reader, Statement
from .table import Definition, MacroTable

__all__ = [
    "WORKING_FOLDER",
    "Definition",
    "Lines",
    "Location",
    "Lookup",
    "MacroError",
    "MacroReads",
    "MacroTable",
    "Reader",
    "Statement",
    "Template",
    "expand",
    "template",
]
