"""Validation errors in words that name the field and what it takes."""

from collections.abc import Iterable, Mapping
from typing import Any

from scheduler_worker.contract.fields import LINE_PATTERN, NAME_PATTERN

_MOST_SHOWN = 5
_PATTERNS = {
    NAME_PATTERN: "must have no control character or slash",
    LINE_PATTERN: "must have no control character",
}


class InvalidRequestError(Exception):
    """What was asked is at odds with the cell's state, such as a group's rule."""


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """One line for the `errors()` of a pydantic ValidationError."""
    lines = [_line(error) for error in errors]
    more = f"; and {len(lines) - _MOST_SHOWN} more" if len(lines) > _MOST_SHOWN else ""
    return "; ".join(lines[:_MOST_SHOWN]) + more


def printable(text: str) -> str:
    """Someone's text with whatever could steer a terminal or forge a line spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _line(error: Mapping[str, Any]) -> str:
    field = ".".join(str(part)[:80] for part in error["loc"] if part != "[key]")
    return printable(f"{field}: {_complaint(error)}" if field else _complaint(error))


def _complaint(error: Mapping[str, Any]) -> str:
    match error["type"]:
        case "extra_forbidden":
            return "unknown field"
        case "missing":
            return "is required"
        case "model_type" | "model_attributes_type" | "dict_type":
            return "must be an object of named fields"
        case "recursion_loop":
            return "is nested too deeply"
        case "string_pattern_mismatch" if error["ctx"]["pattern"] in _PATTERNS:
            return _PATTERNS[error["ctx"]["pattern"]]
        case _:
            return str(error["msg"]).removeprefix("Value error, ")
