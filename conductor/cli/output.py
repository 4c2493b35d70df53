"""Printing. All text goes through here, so that nothing a user wrote is taken as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rich.console import Console
from rich.padding import Padding
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from scheduler_worker.contract.errors import printable

# A pipe has no width, and folding its lines would only hinder grep.
_out = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)
_err = Console(highlight=False, stderr=True)
_MOST_RICH_ROWS = 300


class UsageError(Exception):
    """The command line makes no sense."""


def say(text: str = "", style: str = "") -> None:
    _out.print(Text(printable(text), style), soft_wrap=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _err.print(Text(f"Warning: {printable(warning)}", "yellow"), soft_wrap=True)


def fail(message: str, status: int) -> NoReturn:
    lines = "\n".join(map(printable, message.split("\n")))
    _err.print(Text(f"Error: {lines}", "red"), soft_wrap=True)
    sys.exit(status)


def records(items: Iterable[Any]) -> None:
    for item in items:
        print(json.dumps(item))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], indent: int = 0) -> None:
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if len(cells) > _MOST_RICH_ROWS or not _out.is_terminal:
        # Rich takes about a second for each thousand rows.
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        for row in (headings, *cells):
            print(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip())
        return
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        grid.add_column(Text(printable(heading)), overflow="fold")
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
    return ", ".join(f"{resource} {amount}" for resource, amount in resources.items())
