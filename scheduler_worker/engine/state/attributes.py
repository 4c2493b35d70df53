"""One property of every host, stored as its distinct values and a code for each host.

So a test is worked out once for each distinct value, and a changed host costs one entry.
"""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.matching import Predicate

_MOST_ADDED_BYTES = 4 << 20
_BYTES_A_VALUE = 200


class Census(NamedTuple):
    """The distinct values that hosts have, measured for the cost of testing them."""

    values: int
    items: int
    """Counting each of a list's."""
    characters: int
    longest_list: int


class Attribute:
    def __init__(self, value_of: Callable[[str], Any], hosts: Sequence[str]) -> None:
        self._value_of = value_of
        self.values: list[Any] = []
        """By code; None stands for a missing value. Some may no longer be on any host."""
        self._codes: dict[Hashable, int] = {}
        self._items, self._characters = array("q"), array("q")
        self.codes: Rows = np.array([self._code(value_of(host)) for host in hosts], np.intp)
        self._codes_are_rows = len(self.values) == len(hosts)
        self.identity = object()
        """Tells this numbering of the values from any other."""
        self.nbytes = self.codes.nbytes + _BYTES_A_VALUE * len(self.values)
        self._added_bytes = 0

    @property
    def is_bloated(self) -> bool:
        """Values are never taken out, so after many changes it is better built again."""
        return self._added_bytes > _MOST_ADDED_BYTES

    def patch(self, sources: Rows | None, changed: Mapping[str, int]) -> None:
        """Follow hosts to their new rows, if `sources` gives any, and read the changed again."""
        if sources is not None:
            self.codes = np.append(self.codes, 0)[sources]
        known = len(self.values)
        for host, row in changed.items():
            self.codes[row] = self._code(self._value_of(host))
        self._codes_are_rows &= np.array_equal(self.codes, np.arange(len(self.values)))
        self._added_bytes += sum(_BYTES_A_VALUE + len(repr(each)) for each in self.values[known:])

    def census(self) -> Census:
        for value in self.values[len(self._items) :]:
            texts = value if isinstance(value, list) else [str(value)]
            self._items.append(len(texts))
            self._characters.append(sum(map(len, texts)))
        in_use = np.flatnonzero(np.bincount(self.codes))
        items, characters = np.array(self._items)[in_use], np.array(self._characters)[in_use]
        longest = int(items.max(initial=0))
        return Census(len(in_use), int(items.sum()), int(characters.sum()), longest)

    def to_hosts(self, by_code: NDArray[Any]) -> NDArray[Any]:
        return by_code if self._codes_are_rows else by_code.take(self.codes)

    def _code(self, value: Any) -> int:
        # With its type, because to Python True equals 1.
        is_plain = value is None or type(value) is str
        key: Any = value if is_plain else (type(value), frozen(value))
        code = self._codes.setdefault(key, len(self.values))
        if code == len(self.values):
            self.values.append(value)
        return code


class Scope(Attribute):
    """The hosts divided into domains. The value None gathers those that are in no domain."""

    def domain(self, row: int) -> str | None:
        found: str | None = self.values[self.codes.item(row)]
        return found

    def code(self, domain: str | None) -> int | None:
        return self._codes.get(domain)

    def among(self, domains: Iterable[str]) -> Mask:
        """By code, whether a domain is one of these."""
        found = np.zeros(len(self.values), bool)
        found[[code for domain in domains if (code := self.code(domain)) is not None]] = True
        return found


class Answers:
    """What one test says of each of an attribute's values. It is asked about each only once."""

    def __init__(self, attribute: Attribute) -> None:
        self._by_code = np.full(len(attribute.values), -1, np.int8)
        self.nbytes = self._by_code.nbytes

    def by_host(self, attribute: Attribute, make_test: Callable[[], Predicate]) -> Mask:
        if added := len(attribute.values) - len(self._by_code):
            self._by_code = np.append(self._by_code, np.full(added, -1, np.int8))
        answers = attribute.to_hosts(self._by_code)
        if len(unasked := np.flatnonzero(np.bincount(attribute.codes[answers < 0]))):
            test, values = make_test(), attribute.values
            self._by_code[unasked] = [test(values[code]) for code in unasked.tolist()]
            answers = attribute.to_hosts(self._by_code)
        return answers.astype(bool)


def frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
