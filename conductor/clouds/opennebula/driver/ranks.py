"""SCHED_RANK: arithmetic over the attributes of hosts, datastores or networks."""

import operator
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from lark import Lark, Token, Tree, UnexpectedInput

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.arrays import Scores

_LONGEST = 400
# A leading minus takes a whole product: `A / -B * C` is `A / -(B * C)`.
_GRAMMAR = r"""
    ?start: product | start "+" product -> add | start "-" product -> sub
    ?product: atom | product "*" atom -> mul | product "/" atom -> truediv
    ?atom: NAME | NUMBER | "(" start ")" | "-" product -> neg
    NAME: /[A-Za-z][A-Za-z0-9_]*/ | /"[^"]*"/
    NUMBER.2: /-?[0-9]+(\.[0-9]+)?/
    %ignore /\s+/
"""
_LEADING_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")

Rank = Tree[Token] | Token


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse(expression: str) -> Rank:
    if len(expression) > _LONGEST:
        raise ValueError(f"is longer than {_LONGEST} characters")
    try:
        return _parser().parse(expression.strip() or "0")
    except UnexpectedInput as error:
        raise ValueError(f"has a syntax error at character {error.column}") from None


class Ranking:
    """Ranks the things of one kind. Their figures follow what the call has placed so far."""

    def __init__(self, attributes: Mapping[str, Json]) -> None:
        self._attributes = list(attributes.values())
        self._rows = {key: row for row, key in enumerate(attributes)}
        self._columns: dict[str, Scores] = {}

    def best_first(self, rank: Rank, keys: Iterable[str]) -> list[str]:
        scores = self._scores(rank)
        return sorted((key for key in keys if key in scores), key=lambda key: -scores[key])

    def best(self, rank: Rank, keys: set[str]) -> set[str]:
        scores = self._scores(rank)
        top = max(scores[key] for key in keys)
        return {key for key in keys if scores[key] == top}

    def shift(self, key: str, changes: Mapping[str, float]) -> None:
        for name, change in changes.items():
            self._column(name)[self._rows[key]] += change

    def _scores(self, rank: Rank) -> dict[str, float]:
        """In 32-bit floats and cut to whole numbers, so that ties are OpenNebula's own."""
        with np.errstate(all="ignore"):
            scores = np.trunc(self._value(rank) + np.zeros(len(self._rows), np.float32))
        return dict(zip(self._rows, np.nan_to_num(scores).tolist(), strict=True))

    def _value(self, node: Rank) -> Any:
        if isinstance(node, Tree):
            return getattr(operator, node.data)(*map(self._value, node.children))
        if node.type == "NUMBER":
            return np.float32(node)
        return self._column(node.strip('"').rpartition("/")[2])

    def _column(self, name: str) -> Scores:
        if name not in self._columns:
            values = [leading_number(each.get(name, "")) for each in self._attributes]
            self._columns[name] = np.array(values, np.float32)
        return self._columns[name]


def leading_number(value: str | list[str]) -> float:
    """As OpenNebula reads one: 8GB is 8, and anything else is 0."""
    found = _LEADING_NUMBER.match(value if isinstance(value, str) else "".join(value[:1]))
    return float(found[0]) if found else 0
