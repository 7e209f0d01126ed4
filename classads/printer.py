"""Turn a tree into text, in three styles.

NEW and OLD print what HTCondor prints, to the space. EXACT is the new syntax with nothing lost: its text
parses back to the same tree, so it is what ads are sent and stored in.
"""

import math

from . import nodes
from .limits import charge_text
from .nodes import RESERVED_WORDS, Node, charge_tree
from .values import AbsTime, RelTime, Scalar, to_bytes

_BYTE_ESCAPES = {byte: f"\\{byte:03o}" for byte in (*range(32), *range(127, 256))} | {
    ord(character): "\\" + letter for character, letter in zip("\a\b\f\n\r\t\v\\", "abfnrtv\\", strict=True)
}
_BYTE_ESCAPES[0] = r"\357\277\275"  # No syntax can write a NUL, so it becomes U+FFFD.


class Printer:
    """Prints a tree in the new syntax."""

    def text(self, node: Node) -> str:
        match node:
            case nodes.Literal(value):
                return self.scalar(value)
            case nodes.Reference(name):
                return f"{node.prefix}.{self.selector(name)}" if node.prefix else self.name(name)
            case nodes.Binary(operator, left, right):
                return f"{self.text(left)} {self.infix(operator)} {self.text(right)}"
            case nodes.Logical(operator, terms):
                return f" {operator} ".join(map(self.text, terms))
            case nodes.Parentheses(inner):
                return f"({self.text(inner)})"
            case nodes.Call(_, arguments):
                return f"{self.selector(node.name)}({','.join(map(self.text, arguments))})"
            case nodes.Chain(operators, (first, *rest)):
                pairs = zip(operators, rest, strict=True)
                return self.text(first) + "".join([f" {self.infix(o)} {self.text(n)}" for o, n in pairs])
            case nodes.Unary(operator, operand):
                return self.prefix(operator) + self.text(operand)
            case nodes.Conditional(condition, then, otherwise):
                return f"{self.text(condition)} ? {self.text(then)} : {self.text(otherwise)}"
            case nodes.Select(base, name):
                return f"{self.base(base)}.{self.selector(name)}"
            case nodes.RootReference(name):
                return "." + self.name(name)
            case nodes.Subscript(base, index):
                return f"{self.text(base)}[{self.text(index)}]"
            case nodes.List(members):
                return f"{{ {','.join(map(self.text, members))} }}"
            case nodes.Record(fields):
                return f"[ {'; '.join([f'{self.name(name)} = {self.text(n)}' for name, n in fields])} ]"
        raise TypeError(node)

    def scalar(self, value: Scalar) -> str:
        if isinstance(value, str):
            return self.quoted(value, '"')
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, float):
            return self.real(value)
        if isinstance(value, AbsTime | RelTime):
            return self.time(value)
        return str(value)

    def quoted(self, text: str, quote: str) -> str:
        return quote + self.escaped(text).replace(quote, "\\" + quote) + quote

    def escaped(self, text: str) -> str:
        if text.isascii() and text.isprintable() and "\\" not in text:
            return text
        return to_bytes(text).decode("latin-1").translate(_BYTE_ESCAPES)

    def real(self, value: float) -> str:
        if math.isnan(value):
            return 'real("NaN")'
        if math.isinf(value):
            return 'real("INF")' if value > 0 else 'real("-INF")'
        return self.digits(value) if value else f"{value:.1f}"

    def digits(self, value: float) -> str:
        return f"{value:.15E}"

    def time(self, value: AbsTime | RelTime) -> str:
        from .times import format_time

        return f'{"absTime" if isinstance(value, AbsTime) else "relTime"}("{format_time(value)}")'

    def name(self, name: str) -> str:
        plain = name.isascii() and name.isidentifier() and name.lower() not in RESERVED_WORDS
        return name if plain else self.quoted(name, "'")

    def selector(self, name: str) -> str:
        return name

    def base(self, node: Node) -> str:
        return self.text(node)

    def prefix(self, operator: str) -> str:
        return " " + operator

    def infix(self, operator: str) -> str:
        return {"=?=": "is", "=!=": "isnt"}.get(operator, operator)


class _OldPrinter(Printer):
    def escaped(self, text: str) -> str:
        return text

    def digits(self, value: float) -> str:
        text = f"{value:.16G}"
        return text if "." in text or "E" in text else text + ".0"

    def infix(self, operator: str) -> str:
        return operator


class _ExactPrinter(Printer):
    def real(self, value: float) -> str:
        return super().real(value) if math.isnan(value) else repr(value).replace("inf", "1e999")

    def time(self, value: AbsTime | RelTime) -> str:
        from .times import parse_absolute, parse_relative

        text = super().time(value)
        if isinstance(value, RelTime):
            faithful = parse_relative(text.split('"')[1]) == value
            return text if faithful else f"relTime({self.real(value.seconds)})"
        faithful = parse_absolute(text.split('"')[1]) == value
        return text if faithful else f"absTime({value.seconds},{value.offset_s})"

    def selector(self, name: str) -> str:
        return self.name(name)

    def base(self, node: Node) -> str:
        text = self.text(node)
        return text + " " if text[-1].isdigit() else text  # Or `1 .a` would read as a broken real.

    def prefix(self, operator: str) -> str:
        return operator + " " if operator == "-" else operator  # Or `- 1` would read as one literal.


class PrettyPrinter(Printer):
    """What unparse() gives: the new syntax, with a line for each member of a list or an ad."""

    margin = "\n"

    def text(self, node: Node) -> str:
        if not isinstance(node, nodes.List | nodes.Record):
            return super().text(node)
        outside, step = self.margin, "   " if isinstance(node, nodes.List) else "    "
        brackets = outside + step
        inside = self.margin = brackets + step
        if isinstance(node, nodes.List):
            text = "{" + ",".join([inside + self.text(member) for member in node.members]) + brackets + "}"
        else:
            fields = [f"{inside}{self.name(name)} = {self.text(value)}" for name, value in node.fields]
            text = "[" + "; ".join(fields) + brackets + "]"
        self.margin = outside
        return brackets + text


def checked_text(printer: Printer, tree: Node) -> str:
    """Print a tree during an evaluation, after charging the work to its limit."""
    charge_tree(tree)
    text = printer.text(tree)
    charge_text(len(text))
    return text


NEW = Printer()
OLD = _OldPrinter()
EXACT = _ExactPrinter()
