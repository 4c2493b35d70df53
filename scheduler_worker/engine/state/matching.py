"""What each operator of a constraint means."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, Literal
from unicodedata import normalize

from packaging.version import InvalidVersion, Version

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.patterns import compiled

Predicate = Callable[[Any], bool]
"""Takes an attribute's value, or None where the host lacks the attribute."""
ValueKind = Literal["number", "version", "list"]

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_KINDS: dict[str, ValueKind] = {"version": "version", "contains": "list"}
_KINDS |= dict.fromkeys(_ORDER, "number")
_INTEGER = re.compile(r"[-+]?\d{1,30}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LEADING_VERSION = re.compile(r"v?\d+(\.\d+)*", re.ASCII)


def predicate(test: Constraint) -> Predicate:
    wanted: Any = test.value
    items = wanted if isinstance(wanted, list) else [wanted]
    match test.op:
        case "exists":
            return lambda value: value is not None
        case "=" | "in":
            return _one_of(items)
        case "!=" | "not_in":
            equal = _one_of(items)
            return lambda value: not equal(value)
        case "contains":
            return _containing(items)
        case "glob" | "regex":
            matches = compiled(test.op, wanted).matches
            return lambda value: any(map(matches, _texts(value)))
        case "version":
            allows = compiled(test.op, wanted).matches
            return lambda value: (found := _version(value)) is not None and bool(allows(found))
    compare = _ORDER[str(test.op)]
    return lambda value: (found := as_number(value)) is not None and compare(found, wanted)


def all_hold(rules: Iterable[Constraint], single: Callable[[Constraint], Predicate]) -> Predicate:
    """One predicate for several constraints, given a way to make one for each single test."""

    def build(rule: Constraint) -> Predicate:
        if rule.op:
            return single(rule)
        parts = [*map(build, rule.parts)]
        if rule.not_:
            return lambda subject: not parts[0](subject)
        combine = any if rule.any else all
        return lambda subject: combine(part(subject) for part in parts)

    each = [*map(build, rules)]
    return each[0] if len(each) == 1 else lambda subject: all(part(subject) for part in each)


def needs_a(test: Constraint) -> ValueKind | None:
    """What a host's value must be for a test to make sense of it, if that matters."""
    return _KINDS.get(str(test.op))


def unreadable_as(kind: ValueKind, value: Any) -> bool:
    """Whether a value is there and is no such thing."""
    if kind == "list":
        return value is not None and not isinstance(value, list)
    return value is not None and (_version if kind == "version" else as_number)(value) is None


def domain_name(scope: str, value: Any) -> str | None:
    """The domain of a host with this value for a group's scope. Several values make none."""
    if isinstance(value, list) and len(value) > 1:
        return None
    # Two hosts are two domains, however alike their names look.
    texts = [value] if scope == "host" else _texts(value)
    return texts[0] if texts else None


def same_as(value: Any) -> Predicate:
    """Whether another host's value says the same. The order of a list does not matter."""
    texts = set(_texts(value))
    return lambda other: set(_texts(other)) == texts


def _one_of(items: list[Any]) -> Predicate:
    # Kept apart by type, because to Python True equals 1.
    texts = {_composed(item) for item in items if isinstance(item, str)}
    flags = {item for item in items if isinstance(item, bool)}
    numbers = {item for item in items if not isinstance(item, str | bool)}

    def equal(value: Any) -> bool:
        if isinstance(value, bool):
            return value in flags
        if isinstance(value, str) and _composed(value) in texts:
            return True
        return bool(numbers) and as_number(value) in numbers

    return equal


def _containing(items: list[Any]) -> Predicate:
    texts = {_composed(item) for item in items if isinstance(item, str)}
    others = [_one_of([item]) for item in items if not isinstance(item, str)]
    return lambda value: (
        isinstance(value, list)
        and texts.issubset(_texts(value))
        and all(any(map(equal, value)) for equal in others)
    )


def as_number(value: Any) -> float | None:
    if isinstance(value, str):
        if _INTEGER.fullmatch(value):
            return int(value)
        return float(value) if _DECIMAL.fullmatch(value) else None
    return value if type(value) in (int, float) else None


def _texts(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, list):
        return value if "".join(value).isascii() else [_composed(item) for item in value]
    if isinstance(value, bool):
        return [str(value).lower()]
    whole = isinstance(value, float) and value.is_integer()
    return [_composed(str(int(value) if whole else value))]


def _composed(text: str) -> str:
    """Unicode has two ways to write ü, which must not turn one rack into two."""
    return normalize("NFC", text)


def _version(value: Any) -> Version | None:
    if value is None or isinstance(value, bool | list):
        return None
    try:
        return Version(str(value))
    except InvalidVersion:
        leading = _LEADING_VERSION.match(str(value))
        return Version(leading.group()) if leading else None
