"""Errors and warnings, each with the place in the input that it is about."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import ValidationError

from scheduler_worker.contract.errors import describe, printable

Warn = Callable[[str], None]

_MOST_ERRORS = 20
_MOST_NAMES = 3
_LONGEST_MESSAGE = 1000


class BadInput(Exception):  # noqa: N818
    """Input that cannot be used. Each line of the message names one place and its fault."""


class Entry(NamedTuple):
    """One record of the input, parsed but not yet understood."""

    place: str
    data: Any
    section: str = ""
    """The key that it was listed under, such as `hosts`, or its XML tag."""


class Report:
    """Collects faults, so that one run shows several of them."""

    def __init__(self) -> None:
        self._errors: list[str] = []
        self._first_place: dict[str, str] = {}
        self._times: Counter[str] = Counter()

    @contextmanager
    def at(self, place: str) -> Iterator[Warn]:
        """Record a ValueError in the block as a fault of this place, and carry on after it."""
        try:
            yield lambda message: self.warn(place, message)
        except ValueError as error:
            self.error(place, explain(error))
        except RecursionError:
            self.error(place, "is nested too deeply")

    def error(self, place: str, message: str) -> None:
        self._errors.append(_line(place, message))
        if len(self._errors) == _MOST_ERRORS:
            raise BadInput("\n".join([*self._errors, f"stopped after {_MOST_ERRORS} errors"]))

    def warn(self, place: str, message: str) -> None:
        self._first_place.setdefault(message, place)
        self._times[message] += 1

    def check(self) -> None:
        if self._errors:
            raise BadInput("\n".join(self._errors))

    def finish(self) -> list[str]:
        """Raise the errors, or return the warnings: one line however many records share it."""
        self.check()
        lines = []
        for message, place in self._first_place.items():
            others = self._times[message] - 1
            lines.append(_line(f"{place} and {others} more" if others else place, message))
        return lines


def some(names: Sequence[str]) -> str:
    """The first few, and a count of the rest."""
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def explain(error: ValueError) -> str:
    return describe(error.errors()) if isinstance(error, ValidationError) else str(error)


@contextmanager
def field(name: str) -> Iterator[None]:
    """Put a field's name before any complaint raised in the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {explain(error)}") from None


def _line(place: str, message: str) -> str:
    return printable(f"{place}: {message[:_LONGEST_MESSAGE]}")
