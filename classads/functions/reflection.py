"""Functions that work on expressions, and not on their values."""

from typing import Any

from .. import nodes, scopes
from ..ad import ClassAd
from ..compiler import compile_node, constant
from ..errors import ParseError
from ..expr import LISTS, NO_AD, Code, Expr, parse
from ..limits import charge
from ..nodes import Node
from ..printer import PrettyPrinter, checked_text
from ..references import BUILT_IN_NAMES, free_references
from ..values import ERROR, UNDEFINED, fold, is_true
from .conversion import string
from .regexps import with_pattern
from .registry import form

_PARSING_COST = 4  # for each character

_NAMES = (nodes.Reference, nodes.RootReference, nodes.Select)


@form("ifThenElse")
def if_then_else(condition: Node, then: Node, otherwise: Node) -> Code:
    return compile_node(nodes.Conditional(condition, then, otherwise))


@form("debug")
def debug(argument: Node) -> Code:
    return compile_node(argument)


@form("eval")
def evaluate_text(argument: Node) -> Code:
    code = compile_node(argument)

    def evaluate(my: ClassAd, target: ClassAd, now: float) -> Any:
        text = string(code(my, target, now))
        if not isinstance(text, str):
            return ERROR
        charge(len(text) * _PARSING_COST)
        try:
            return parse(text).follow(my, target, now)
        except ParseError:
            return ERROR

    return evaluate


@form("unparse")
def unparse(attribute: Node) -> Code:
    if not isinstance(attribute, nodes.Reference) or attribute.prefix:
        return constant("" if isinstance(attribute, _NAMES) else ERROR)

    def text(my: ClassAd, target: ClassAd, now: float) -> str:
        definition = None if my is NO_AD else my.lookup(attribute.key)
        return "" if definition is None else checked_text(PrettyPrinter(), Expr.of(definition).node)

    return text


def _definition_finder(name: Node) -> Code:
    """Code that gives what a name is defined as, or None, and the MY and TARGET of that definition."""
    if isinstance(name, nodes.Reference) and not name.prefix:
        return lambda my, target, now: scopes.resolve(my, target, name.key)
    if isinstance(name, nodes.Reference):
        base, key = compile_node(nodes.Reference(name.prefix)), name.key
    elif isinstance(name, nodes.RootReference):
        base, key = compile_node(nodes.Reference("root")), fold(name.name)
    elif isinstance(name, nodes.Select):
        base, key = compile_node(name.base), fold(name.name)
    else:
        return lambda my, target, now: (None, my, target)

    def find(my: ClassAd, target: ClassAd, now: float) -> Any:
        ad = base(my, target, now)
        return (*scopes.locate(ad, key), ad.target) if isinstance(ad, scopes.ScopedAd) else (None, my, target)

    return find


@form("unresolved")
def unresolved(attribute: Node, pattern: Node | None = None) -> Code:
    """The names that an attribute needs and its ad lacks, or whether any of them matches a pattern."""
    if not isinstance(attribute, _NAMES):
        return constant(ERROR)
    find = _definition_finder(attribute)
    pattern_code = None if pattern is None else compile_node(pattern)

    def missing(my: ClassAd, target: ClassAd, now: float) -> Any:
        definition, home, other = find(my, target, now)
        if definition is None:
            return UNDEFINED
        names = _missing_names(definition, home, other)
        if pattern_code is None:
            return ",".join(names)
        return with_pattern(pattern_code(my, target, now), "i", lambda found: any(map(found.matches, names)))

    return missing


def _missing_names(definition: object, my: ClassAd, target: ClassAd) -> list[str]:
    names: dict[str, str] = {}
    seen = set()
    pending = [(definition, my, target)]
    while pending:
        expr, my, target = pending.pop()
        if not isinstance(expr, Expr) or (identity := (id(expr), id(my))) in seen:
            continue
        seen.add(identity)
        charge(expr.node.size * expr.node.height)
        for reference in free_references(expr.node):
            ad, other = (target, my) if reference.scope == "target" else (my, target)
            found, home = scopes.locate(ad, reference.key)
            if found is not None:
                pending.append((found, home, other))
            elif reference.key not in BUILT_IN_NAMES:
                # HTCondor sorts a name by the prefix of an ad that is not there, and then drops the prefix.
                prefix = "target." if ad is NO_AD else ""
                names.setdefault(prefix + reference.key, reference.name)
    return [names[key] for key in sorted(names)]


def _in_each_context(question: Node, contexts: Node) -> Code:
    """Code for the values of an expression within each ad of a list. A name stands for its definition."""
    find, contexts_code, written = _definition_finder(question), compile_node(contexts), Expr(question)

    def evaluate(my: ClassAd, target: ClassAd, now: float) -> Any:
        definition = find(my, target, now)[0]
        expr = written if definition is None else Expr.of(definition)
        ads = contexts_code(my, target, now)
        if type(ads) not in LISTS:
            return UNDEFINED if ads is UNDEFINED else ERROR
        charge(len(ads))
        return tuple([_within(ad, expr, now) for ad in ads])

    return evaluate


def _within(ad: Any, expr: Expr, now: float) -> Any:
    if not isinstance(ad, scopes.ScopedAd):
        return UNDEFINED if ad is UNDEFINED else ERROR
    return expr.follow(scopes.ContextAd(ad, ad.outer, ad.target), ad.target, now)


form("evalInEachContext")(_in_each_context)


@form("countMatches")
def count_matches(question: Node, contexts: Node) -> Code:
    code = _in_each_context(question, contexts)

    def count(my: ClassAd, target: ClassAd, now: float) -> Any:
        values = code(my, target, now)
        return ERROR if values is ERROR else sum(map(is_true, values or ()))

    return count
