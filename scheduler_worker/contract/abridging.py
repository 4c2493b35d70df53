"""Shortens what events, logs and explanations repeat of a large request."""

from typing import Any

from pydantic_core import to_json

from scheduler_worker.contract.fields import Json

LONGEST_ECHO = 16 << 10
"""In bytes, for each field. One that is no longer stays as it is."""

_CUTS = ((2000, 50), (200, 10), (60, 3))
"""Ever shorter: the characters to keep of a text, and the items to keep of a list."""
_MOST_KEYS = 64
_WHOLE = ("instance_ids", "tried")


def shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}… ({len(text):,} characters)"


def abridged(record: Json) -> Json:
    """With its long fields cut, and marked so. A field that is a list keeps its length."""
    if _is_short(record):
        return record
    short = {name: value if name in _WHOLE else _fitted(value) for name, value in record.items()}
    return record if short == record else short | {"abridged": True}


def _is_short(value: Any) -> bool:
    return len(to_json(value)) <= LONGEST_ECHO


def _fitted(value: Any) -> Any:
    short = value
    for characters, items in _CUTS:
        if _is_short(short):
            break
        if isinstance(value, list):
            short = [_cut(each, characters, items) for each in value]
        else:
            short = _cut(value, characters, items)
    return short


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, str):
        return shortened(value, characters)
    if isinstance(value, list):
        rest = [f"… and {len(value) - items:,} more"] if len(value) > items else []
        return [*(_cut(each, characters, items) for each in value[:items]), *rest]
    if isinstance(value, dict):
        return {key: _cut(value[key], characters, items) for key in list(value)[:_MOST_KEYS]}
    return value
