"""The tree of an expression. Nodes never change, and every class works in a `match` statement.

Parentheses are nodes, so a tree prints as it was written. A run of operators of equal precedence is one
node, so a parsed tree is at most MAX_NESTING high and may be walked by recursion.
"""

from collections.abc import Iterator

from .limits import charge, charge_text
from .values import Scalar, fold

RESERVED_WORDS = frozenset({"error", "false", "is", "isnt", "true", "undefined"})

_PRINTING_COST = 4  # for each node


class Node:
    """`size` counts the nodes of this subtree, and `height` its levels."""

    __slots__ = ("children", "height", "size")

    def __init__(self, *children: "Node") -> None:
        self.children = children
        size = height = 0
        for child in children:
            size += child.size
            if child.height > height:
                height = child.height
        self.size: int = size + 1
        self.height: int = height + 1

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


class Literal(Node):
    __slots__ = __match_args__ = ("value",)

    def __init__(self, value: Scalar) -> None:
        super().__init__()
        self.value = value


class Reference(Node):
    """`Name`, `MY.Name` or `TARGET.Name`. `key` and `scope` are `name` and `prefix` in lower case."""

    __slots__ = ("key", "name", "prefix", "scope")
    __match_args__ = ("name", "scope")

    def __init__(self, name: str, prefix: str = "") -> None:
        super().__init__()
        self.name = name
        self.prefix = prefix
        self.key = fold(name)
        self.scope = prefix.lower()


class RootReference(Node):
    """`.Name`: an attribute of the outermost ad."""

    __slots__ = __match_args__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Select(Node):
    """`base.name`, where the base is neither MY nor TARGET."""

    __slots__ = __match_args__ = ("base", "name")

    def __init__(self, base: Node, name: str) -> None:
        super().__init__(base)
        self.base = base
        self.name = name


class Subscript(Node):
    __slots__ = __match_args__ = ("base", "index")

    def __init__(self, base: Node, index: Node) -> None:
        super().__init__(base, index)
        self.base = base
        self.index = index


class Parentheses(Node):
    __slots__ = __match_args__ = ("inner",)

    def __init__(self, inner: Node) -> None:
        super().__init__(inner)
        self.inner = inner


class Unary(Node):
    __slots__ = __match_args__ = ("operator", "operand")

    def __init__(self, operator: str, operand: Node) -> None:
        super().__init__(operand)
        self.operator = operator
        self.operand = operand


class Binary(Node):
    """Any infix operator but `&&` and `||`. `is` and `isnt` are held as `=?=` and `=!=`."""

    __slots__ = __match_args__ = ("operator", "left", "right")

    def __init__(self, operator: str, left: Node, right: Node) -> None:
        super().__init__(left, right)
        self.operator = operator
        self.left = left
        self.right = right


class Chain(Node):
    """Two or more operators of equal precedence, applied from the left: `a + b - c`."""

    __slots__ = __match_args__ = ("operators", "operands")

    def __init__(self, operators: tuple[str, ...], operands: tuple[Node, ...]) -> None:
        super().__init__(*operands)
        self.operators = operators
        self.operands = operands


class Logical(Node):
    """Two or more terms joined by `&&`, or by `||`."""

    __slots__ = __match_args__ = ("operator", "terms")

    def __init__(self, operator: str, terms: tuple[Node, ...]) -> None:
        super().__init__(*terms)
        self.operator = operator
        self.terms = terms


class Conditional(Node):
    __slots__ = __match_args__ = ("condition", "then", "otherwise")

    def __init__(self, condition: Node, then: Node, otherwise: Node) -> None:
        super().__init__(condition, then, otherwise)
        self.condition = condition
        self.then = then
        self.otherwise = otherwise


class Call(Node):
    """`key` is the function's name in lower case."""

    __slots__ = ("arguments", "key", "name")
    __match_args__ = ("key", "arguments")

    def __init__(self, name: str, arguments: tuple[Node, ...]) -> None:
        super().__init__(*arguments)
        self.name = name
        self.key = fold(name)
        self.arguments = arguments


class List(Node):
    __slots__ = __match_args__ = ("members",)

    def __init__(self, members: tuple[Node, ...]) -> None:
        super().__init__(*members)
        self.members = members


class Record(Node):
    """A nested ad, as (name, definition) pairs."""

    __slots__ = __match_args__ = ("fields",)

    def __init__(self, fields: tuple[tuple[str, Node], ...]) -> None:
        super().__init__(*(definition for _, definition in fields))
        self.fields = fields


def bare(node: Node) -> Node:
    """The node without the parentheses around it."""
    while isinstance(node, Parentheses):
        node = node.inner
    return node


def charge_tree(tree: Node) -> None:
    """Charge the work of printing a tree. A tree made from values may hold one long string many times."""
    charge(tree.size * _PRINTING_COST)
    for node in tree.walk():
        if isinstance(node, Literal) and isinstance(node.value, str):
            charge_text(len(node.value))
