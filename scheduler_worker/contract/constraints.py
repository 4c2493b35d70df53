"""Tests on a host's attributes, and their combinations."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import AttributeName, Record, Scalar, check_scalar
from scheduler_worker.contract.patterns import PATTERN_OPS, compile_cost, compiled

Op = Literal[
    "=", "!=", "<", "<=", ">", ">=",
    "in", "not_in", "contains", "glob", "regex", "version", "exists",
]  # fmt: skip

_BARE_WORD = re.compile(r"(?!(true|false|null)$)[A-Za-z_][\w.:*?-]*", re.ASCII)
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def spell(value: Any) -> str:
    """A value as a person would type it, quoted where it could be taken for another type."""
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, str) and _BARE_WORD.fullmatch(value):
        return value
    return _as_json(value)


def _operand(value: Any) -> Any:
    if not isinstance(value, list):
        return value if value is None else check_scalar(value)
    if len(value) > limits.MAX_LIST:
        raise ValueError(f"takes at most {limits.MAX_LIST} items")
    return [check_scalar(item) for item in value]


class Constraint(Record):
    """Either one test (`attribute`, `op`, `value`) or one of `any`, `all` and `not`."""

    attribute: AttributeName | None = None
    op: Op | None = None
    value: Annotated[Scalar | list[Scalar] | None, BeforeValidator(_operand)] = None
    any: list[Constraint] | None = Field(None, min_length=1, max_length=limits.MAX_TESTS)
    all: list[Constraint] | None = Field(None, min_length=1, max_length=limits.MAX_TESTS)
    not_: Constraint | None = Field(None, alias="not")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        is_test = (self.attribute, self.op, self.value) != (None, None, None)
        if is_test + bool(self.any) + bool(self.all) + bool(self.not_) != 1:
            raise ValueError("takes either attribute, op and value, or one of any, all and not")
        if is_test:
            self._check_test()
        elif self.depth > limits.MAX_NESTING:
            raise ValueError(f"is nested more than {limits.MAX_NESTING} deep")
        return self

    def _check_test(self) -> None:
        op, value = self.op, self.value
        if self.attribute is None or op is None:
            raise ValueError(f"{'op' if self.attribute else 'attribute'} is required")
        if op == "exists":
            if value is not None and value is not True:
                raise ValueError("exists takes no value; put it under `not` to test for absence")
        elif value is None:
            raise ValueError(f"value is required with {op}")
        elif op in ("=", "!=") and isinstance(value, list):
            raise ValueError(f"{op} takes one value; `in` and `contains` take a list")
        elif op in ("<", "<=", ">", ">=") and type(value) not in (int, float):
            raise ValueError(f"{op} takes a number as value; `version` compares versions")
        elif op in ("in", "not_in") and not isinstance(value, list):
            raise ValueError(f"{op} takes a list as value")
        elif op in PATTERN_OPS:
            if not isinstance(value, str):
                raise ValueError(f"{op} takes text as value")
            check_patterns(self)
            compiled(op, value)

    @property
    def parts(self) -> list[Constraint]:
        return self.any or self.all or ([self.not_] if self.not_ else [])

    @property
    def depth(self) -> int:
        return 1 + max((part.depth for part in self.parts), default=0)

    def tests(self) -> Iterator[Constraint]:
        """The plain tests that this constraint is built from."""
        if self.op:
            yield self
        for part in self.parts:
            yield from part.tests()

    def __str__(self) -> str:
        if self.op == "exists":
            return f"{self.attribute} exists"
        if self.op:
            return f"{self.attribute} {self.op} {spell(self.value)}"
        if self.not_:
            return f"not ({self.not_})"
        words = (str(part) if part.op or part.not_ else f"({part})" for part in self.parts)
        return (" or " if self.any else " and ").join(words)


class Preference(Constraint):
    """A constraint that ranks hosts and never refuses one."""

    weight: Annotated[float, Field(strict=True, ge=-100, le=100)]


def check_patterns(content: Any, most: int = limits.MAX_PATTERN_COST) -> None:
    """Raises ValueError if compiling all the patterns in some unchecked JSON would cost more."""
    costs: dict[tuple[str, str], int] = {}
    total = 0
    for pattern in _patterns(content):
        if pattern not in costs:
            costs[pattern] = compile_cost(*pattern)
            total += costs[pattern]
        if total > most:
            op, text = costliest = max(costs, key=costs.__getitem__)
            raise ValueError(
                f"its patterns would cost more than {most} to compile; "
                f"the costliest, at {costs[costliest]}, is the {op} {text:.60}"
            )


def _patterns(content: Any) -> Iterator[tuple[str, str]]:
    left = [content]
    while left:
        part = left.pop()
        if isinstance(part, list | tuple):
            left += part
        elif isinstance(part, dict | Constraint):
            fields = part if isinstance(part, dict) else vars(part)
            op, text = fields.get("op"), fields.get("value")
            if op in PATTERN_OPS and isinstance(text, str) and len(text) <= limits.MAX_TEXT:
                yield op, text
            left += (inner for name, inner in fields.items() if name != "value")


def _count_tests(rules: Iterable[Any]) -> int:
    """In rules as they were sent, up to just past the limit. What is no rule counts as a test."""
    left, count = list(rules), 0
    while left and count <= limits.MAX_TESTS:
        rule = left.pop()
        fields = rule if isinstance(rule, dict) else {}
        parts = list(rule.parts) if isinstance(rule, Constraint) else []
        parts += [fields["not"]] if fields.get("not") else []
        for name in ("any", "all"):
            parts += fields[name] if isinstance(fields.get(name), list | tuple) else ()
        left += parts
        count += not parts
    return count


def affordable(rules: Any) -> Any:
    """Runs before the rules are checked one by one, which compiles their patterns."""
    if isinstance(rules, list | tuple):
        if _count_tests(rules) > limits.MAX_TESTS:
            raise ValueError(f"takes at most {limits.MAX_TESTS} tests")
        check_patterns(rules)
    return rules


_BOUNDED = Field(max_length=limits.MAX_TESTS)
Constraints = Annotated[list[Constraint], _BOUNDED, BeforeValidator(affordable)]
Preferences = Annotated[list[Preference], _BOUNDED, BeforeValidator(affordable)]
