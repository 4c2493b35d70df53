"""Printing. All text goes through here, so that nothing a user wrote is taken as markup."""

import json
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rich.console import Console
from rich.padding import Padding
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.sizes import spell_resources

# A pipe has no width, and folding its lines would only hinder grep.
_out = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)
_err = Console(highlight=False, stderr=True)
_MOST_RICH_ROWS = 300


class UsageError(Exception):
    """The command line makes no sense."""


def say(text: str = "", style: str = "") -> None:
    _print(_out, text, style)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _print(_err, f"Warning: {warning}", "yellow")


def fail(message: str, status: int) -> NoReturn:
    for line in f"Error: {message}".split("\n"):
        _print(_err, line, "red")
    sys.exit(status)


def records(items: Iterable[Any]) -> None:
    for item in items:
        print(json.dumps(item))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], indent: int = 0, empty: str = ""
) -> None:
    """Without rows, it says `empty` instead."""
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        if empty:
            say(empty)
        return
    columns = list(zip(headings, *cells, strict=True))
    if len(cells) > _MOST_RICH_ROWS or not _out.is_terminal:
        # Rich takes about a second for each thousand rows.
        widths = [max(map(len, column)) for column in columns]
        for row in (headings, *cells):
            print(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip())
        return
    grid = Table(box=None, pad_edge=False, header_style="bold")
    # Prose gives way before names do: one that is cut in two cannot be copied.
    words = [max(len(word) for cell in column for word in cell.split(" ")) for column in columns]
    has_room = indent + sum(words) + 2 * len(words) <= _out.width
    for heading, column in zip(headings, columns, strict=True):
        is_names = not any(" " in cell for cell in column)
        grid.add_column(Text(printable(heading)), overflow="fold", no_wrap=is_names and has_room)
    for row in cells:
        grid.add_row(*map(Text, row))
    _out.print(Padding(grid, (0, 0, 0, indent), expand=False))


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, for as long as the block runs. It yields the way to advance it."""
    with Progress(console=_err, transient=True, disable=not _err.is_terminal) as bar:
        task = bar.add_task(what, total=total)
        yield lambda steps: bar.advance(task, steps)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amounts(resources: dict[str, Any]) -> str:
    return spell_resources(resources)


def _print(console: Console, text: str, style: str) -> None:
    """On a terminal, a long line is folded between words and its rest is indented."""
    text = printable(text)
    if console.is_terminal and len(text) > console.width:
        rest = " " * (len(text) - len(text.lstrip()) + 2)
        text = textwrap.fill(
            text,
            console.width,
            subsequent_indent=rest,
            break_long_words=False,
            break_on_hyphens=False,
        )
    console.print(Text(text, style), soft_wrap=True)
