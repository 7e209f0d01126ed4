"""The parts of an HTML page that loads and runs nothing. Parameters that take users' text escape it."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from .svg import COLOURS

FULL_WIDTH = 1080
MAX_ROWS_OPEN = 12

_BARS = ("Share", "Use")


def document(kind: str, title: str, headline: str, sections: Iterable[str], columns: int = 1) -> str:
    """A whole page. The sections are HTML, and have one column of cards or two."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{kind}: {escape(title)}</title>
<style>{files(__package__).joinpath("page.css").read_text("utf-8")}</style>
<main class="{"one" if columns == 1 else "two"}">
<header><p>{kind}</p><h1>{escape(title)}</h1><p>{escape(headline)}</p></header>
{"".join(sections)}
</main>
</html>
"""


def section(title: str, note: str, cards: Iterable[str], style: str = "") -> str:
    """Cards under a title, all as HTML. With the style "pair" they stand two to a row."""
    heading = f'<div class="title"><h2>{title}</h2><p>{note}</p></div>'
    articles = "".join(f"<article>{card}</article>" for card in cards)
    return f'<section class="{style}">{heading}{articles}</section>\n'


def tile(name: str, figure: str, is_alarming: bool = False) -> str:
    return f"<div{' class=alarm' * is_alarming}><dt>{name}</dt><dd>{escape(figure)}</dd></div>"


def legend(users: Sequence[str]) -> str:
    names = users if len(users) <= COLOURS else [*users[: COLOURS - 1], "all others"]
    return "".join(f'<span><i class="c{n}"></i>{escape(name)}</span>' for n, name in enumerate(names))


def table(rows: Sequence[Sequence[str]], noun: str) -> str:
    heads, *body = rows
    lines = ["".join(f"<th>{head}</th>" for head in heads)]
    lines += ("".join(map(_cell, heads, row)) for row in body)
    shown = f'<div class="table"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
    if len(body) <= MAX_ROWS_OPEN:
        return shown
    return f"<details><summary>All {len(body):,} {noun}</summary>{shown}</details>"


def _cell(head: str, text: str) -> str:
    bar = f'<span class="bar"><span style="width:{escape(text)}"></span></span>' if head in _BARS else ""
    return f"<td>{bar}{escape(text)}</td>"
