"""One attribute across all hosts, so that a rule is worked out once per distinct value."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.matching import Predicate, domain_name


class Attribute:
    def __init__(self, by_host: Iterable[Any]) -> None:
        self.values: list[Any] = []
        """The distinct values; None stands for a missing attribute."""
        seen: dict[Hashable, int] = {}
        codes = []
        for value in by_host:
            key = tuple(value) if isinstance(value, list) else (type(value), value)
            if key not in seen:
                seen[key] = len(self.values)
                self.values.append(value)
            codes.append(seen[key])
        self.codes: Rows = np.array(codes, np.intp)
        self.nbytes = self.codes.nbytes + 8 * len(self.values)

    def where(self, predicate: Predicate) -> Mask:
        return np.array([predicate(value) for value in self.values], bool).take(self.codes)


class Scope:
    """The hosts divided into domains by an attribute."""

    def __init__(self, name: str, attribute: Attribute) -> None:
        names = [domain_name(name, value) for value in attribute.values]
        self.domains: list[str | None] = list(dict.fromkeys(names))
        """By code; None gathers the hosts that are in no domain."""
        self._codes = {domain: code for code, domain in enumerate(self.domains)}
        self.codes: Rows = np.array([self._codes[name] for name in names], np.intp)[attribute.codes]
        self.covered: Mask = self.codes != self._codes.get(None, -1)
        self.nbytes = self.codes.nbytes + 100 * len(self.domains)

    def domain(self, row: int) -> str | None:
        found: str | None = self.domains[self.codes.item(row)]
        return found

    def table(self, values: Mapping[str, Any], default: Any, dtype: DTypeLike) -> NDArray[Any]:
        """A value for each domain, by code."""
        table = np.full(len(self.domains), default, dtype)
        for domain, value in values.items():
            if (code := self._codes.get(domain)) is not None:
                table[code] = value
        return table

    def to_hosts(self, table: NDArray[Any]) -> NDArray[Any]:
        """For each host, its domain's value."""
        # Codes follow first appearance, so with a domain for each host they are the rows.
        return table if len(table) == len(self.codes) else table.take(self.codes)
