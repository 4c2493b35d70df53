"""Tests on a host's attributes, and their combinations."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import re2
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import BeforeValidator, Field, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import AttributeName, Record, Scalar, check_scalar

Op = Literal[
    "=", "!=", "<", "<=", ">", ">=",
    "in", "not_in", "contains", "glob", "regex", "version", "exists",
]  # fmt: skip

_REGEX_OPTIONS = re2.Options()
_REGEX_OPTIONS.log_errors = False
_REGEX_OPTIONS.max_mem = 1 << 20
_BARE_WORD = re.compile(r"(?!(true|false|null)$)[A-Za-z_][\w.:*?-]*", re.ASCII)


def compile_regex(pattern: str) -> Any:
    """RE2 runs in linear time, so no tenant's pattern can stall a worker."""
    return re2.compile(pattern, _REGEX_OPTIONS)


def spell(value: Any) -> str:
    """A value as a person would type it, quoted where it could be taken for another type."""
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, str) and _BARE_WORD.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)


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
        elif op in ("glob", "regex", "version"):
            _check_pattern(op, value)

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


def _check_pattern(op: str, value: Any) -> None:
    if not isinstance(value, str):
        raise ValueError(f"{op} takes text as value")
    try:
        if op == "regex":
            compile_regex(value)
        elif op == "version" and not SpecifierSet(value):
            raise InvalidSpecifier
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"value is not an RE2 regular expression: {cause}") from None
    except InvalidSpecifier:
        raise ValueError(f'version takes a range such as ">=8.9,<9", not {value!r:.60}') from None
