"""Turn text into a tree, by precedence climbing. No tree that it returns is higher than MAX_NESTING."""

from collections.abc import Iterator

from . import lexer, nodes
from .errors import ParseError, excerpt
from .limits import MAX_NAME, MAX_NESTING, MAX_TEXT, MAX_TOKENS
from .nodes import RESERVED_WORDS, Node
from .values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, Scalar, fold

_LEVELS = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, row in enumerate(_LEVELS, 1) for operator in row.split()}
_WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
_CONSTANTS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}

_MISTAKES = {
    "=": "write == to compare",
    "and": "write && for and",
    "or": "write || for or",
    **dict.fromkeys(("k", "kb", "m", "mb", "g", "gb", "t", "tb"), "numbers in expressions take no unit"),
}


def parse_tree(text: str, old: bool) -> Node:
    if len(text) > MAX_TEXT:
        raise ParseError(f"the expression is longer than {MAX_TEXT:,} characters")
    parser = _Parser(text, old, lexer.tokenize(text, old, MAX_TOKENS + 2))
    if len(parser.tokens) > MAX_TOKENS + 2:
        raise ParseError(f"the expression has more than {MAX_TOKENS:,} names, values and operators")
    tree = parser.expression()
    parser.expect("", "an operator or the end")
    return tree


def parse_records(text: str) -> Iterator[nodes.Record]:
    """The ads of `[...] [...]` or `{[...], [...]}`, each parsed when it is asked for."""
    return _Parser(text, False, lexer.tokenize(text, False)).records()


def _is_number(token: str) -> bool:
    return token.lstrip("-.")[:1].isdigit()


class _Parser:
    def __init__(self, text: str, old: bool, tokens: list[str]) -> None:
        self.text = text
        self.old = old
        self.tokens = tokens
        self.index = 0
        self.depth = 0

    def records(self) -> Iterator[nodes.Record]:
        closer = "}" if self.accept("{") else ""
        while not self.accept(closer):
            self.expect("[")
            yield self.record()
            self.accept(",")
        if closer:
            self.expect("", "the end")

    def expression(self) -> Node:
        self.descend()
        node = self.infix(1)
        if self.accept("?"):
            then = self.expression()
            self.expect(":")
            node = nodes.Conditional(node, then, self.expression())
        return self.ascend(node)

    def infix(self, lowest: int) -> Node:
        node = self.prefix()
        operator = self.operator()
        while (level := _PRECEDENCE.get(operator, 0)) >= lowest:
            operators, operands = [], [node]
            self.descend()
            while _PRECEDENCE.get(operator) == level:
                self.pass_operator()
                operators.append(operator)
                operands.append(self.infix(level + 1))
                operator = self.operator()
            node = self.ascend(_joined(operators, operands))
        return node

    def operator(self) -> str:
        """The next token, read as an infix operator. Here `-1` is a subtraction."""
        token = self.tokens[self.index]
        if token in _PRECEDENCE:
            return token
        return "-" if token[:1] == "-" else _WORD_OPERATORS.get(token.lower(), "")

    def pass_operator(self) -> None:
        token = self.tokens[self.index]
        if token[0] == "-" and len(token) > 1:
            self.tokens[self.index] = token[1:]
        else:
            self.index += 1

    def prefix(self) -> Node:
        token = self.tokens[self.index]
        if token not in ("-", "+", "!", "~"):
            return self.postfix()
        self.index += 1
        self.descend()
        return self.ascend(nodes.Unary(token, self.prefix()))

    def postfix(self) -> Node:
        node = self.primary()
        while True:
            token = self.tokens[self.index]
            if token == ".":
                self.index += 1
                node = _selected(node, self.name())
            elif token == "[":
                self.index += 1
                node = nodes.Subscript(node, self.expression())
                self.expect("]")
            elif token[:1] == "?" and len(token) > 1:
                # HTCondor binds ?: tighter than any other operator: `a ?: b + 1` is `(a ?: b) + 1`.
                self.index += 1
                self.descend()
                node = self.ascend(nodes.Binary("?:", node, self.postfix()))
            else:
                return node

    def primary(self) -> Node:
        token = self.tokens[self.index]
        if token[:1] == '"':
            return nodes.Literal(self.quoted())
        if token[:1] == "'" or token.isidentifier():
            return self.named(token)
        if _is_number(token):
            return nodes.Literal(self.number(token))
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return nodes.Parentheses(inner)
        if self.accept("{"):
            return nodes.List(self.sequence("}", (",",)))
        if self.accept("["):
            return self.record()
        if self.accept("."):
            return nodes.RootReference(self.name())
        raise self.unexpected("a value")

    def named(self, token: str) -> Node:
        constant = _CONSTANTS.get(token.lower())
        if constant is not None:
            self.index += 1
            return nodes.Literal(constant)
        name = self.name()
        if not self.accept("("):
            return nodes.Reference(name)
        call = nodes.Call(name, self.sequence(")", (",", ";")))
        match call:
            case nodes.Call("abstime" | "reltime", [nodes.Literal(str(text))]):
                return self.time(call.key, text)
        return call

    def time(self, function: str, text: str) -> Node:
        from . import times

        value = times.parse_absolute(text) if function == "abstime" else times.parse_relative(text)
        if value is None:
            raise self.error(f"{excerpt(text)} is not a time", back=2)
        return nodes.Literal(value)

    def sequence(self, closer: str, separators: tuple[str, ...]) -> tuple[Node, ...]:
        if self.accept(closer):
            return ()
        members = [self.expression()]
        while self.tokens[self.index] in separators:
            self.index += 1
            members.append(self.expression())
        self.expect(closer, f"',' or '{closer}'")
        return tuple(members)

    def record(self) -> nodes.Record:
        fields: dict[str, tuple[str, Node]] = {}
        while not self.accept("]"):
            if self.accept(";"):
                continue
            name = self.name()
            self.expect("=")
            key = fold(name)
            fields[key] = (fields[key][0] if key in fields else name, self.expression())
            if self.tokens[self.index] not in (";", "]"):
                raise self.unexpected("';' or ']'")
        return nodes.Record(tuple(fields.values()))

    def name(self) -> str:
        name = self.tokens[self.index]
        if name[:1] == "'":
            name = self.quoted()
        elif name.isidentifier() and name.lower() not in RESERVED_WORDS:
            self.index += 1
        else:
            raise self.unexpected("a name")
        if len(name) > MAX_NAME:
            raise self.error(f"a name is longer than {MAX_NAME} characters", back=1)
        return name

    def quoted(self) -> str:
        """A string or a quoted name. In the new syntax, neighbours join: "a" "b" is "ab"."""
        quote = self.tokens[self.index][0]
        parts: list[str] = []
        while self.tokens[self.index][:1] == quote and not (self.old and parts):
            parts.append(lexer.unquote(self.tokens[self.index], self.old))
            if "\0" in parts[-1]:
                raise self.error("a string cannot hold a NUL character")
            self.index += 1
        return "".join(parts)

    def number(self, token: str) -> int | float:
        digits = token.removeprefix("-")
        if "." in digits and not digits.partition(".")[2][:1].isdigit():
            raise self.error(f"{excerpt(token)} needs a digit after its point")
        if digits.isdigit() and token[0] == "0" and len(token) > 1:
            raise self.error(f"{excerpt(token)} is an integer that starts with 0")
        if digits.isdigit() and (len(digits) > 19 or not MIN_INTEGER <= int(token) <= MAX_INTEGER):
            raise self.error(f"{excerpt(token)} does not fit in a 64-bit integer")
        self.index += 1
        return int(token) if digits.isdigit() else float(token)

    def accept(self, token: str) -> bool:
        found = self.tokens[self.index] == token
        self.index += found
        return found

    def expect(self, token: str, wanted: str = "") -> None:
        if not self.accept(token):
            raise self.unexpected(wanted or repr(token))

    def descend(self) -> None:
        self.depth += 1
        self.check_nesting(self.depth)

    def ascend(self, node: Node) -> Node:
        self.depth -= 1
        self.check_nesting(node.height)
        return node

    def check_nesting(self, levels: int) -> None:
        if levels > MAX_NESTING:
            raise self.error(f"the expression is nested more than {MAX_NESTING} deep")

    def error(self, reason: str, back: int = 0) -> ParseError:
        return ParseError(reason, self.text, lexer.position(self.text, self.old, self.index - back))

    def unexpected(self, wanted: str) -> ParseError:
        token = self.tokens[self.index]
        if token == lexer.UNREADABLE:
            position = lexer.position(self.text, self.old, self.index)
            return ParseError(_why_unreadable(self.text[position]), self.text, position)
        advice = f"; {_MISTAKES[token.lower()]}" if token.lower() in _MISTAKES else ""
        return self.error(f"expected {wanted}, found {excerpt(token) if token else 'the end'}{advice}")


def _why_unreadable(first: str) -> str:
    if first in "\"'":
        return f"this {first} is never closed"
    if first == "/":
        return "this comment is never closed"
    if first in "\u201c\u201d\u2018\u2019":
        return f'{first} is a curly quote; write strings in straight ones (")'
    if first == "\xa0":
        return "this is a non-breaking space; write an ordinary one"
    return f"{first!r} has no meaning in an expression"


def _joined(operators: list[str], operands: list[Node]) -> Node:
    if operators[0] in ("&&", "||"):
        return nodes.Logical(operators[0], tuple(operands))
    if len(operators) == 1:
        return nodes.Binary(operators[0], *operands)
    return nodes.Chain(tuple(operators), tuple(operands))


def _selected(base: Node, name: str) -> Node:
    if isinstance(base, nodes.Reference) and not base.prefix and base.key in ("my", "target"):
        return nodes.Reference(name, base.name)
    return nodes.Select(base, name)
