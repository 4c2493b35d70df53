"""Where a group's members are, kept so that a decision never has to read them all."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.attributes import Scope

Counts = NDArray[np.int32]

_MOST_LABELS = 16


class GroupRule(NamedTuple):
    policy: str
    scope: str
    max_per_domain: int


def rule_of(member: Membership) -> GroupRule:
    return GroupRule(member["policy"], member["scope"], member["max_per_domain"])


def group_key(project: str, name: str) -> str:
    return f"{project}/{name}"


class Others(NamedTuple):
    """The members that are in some domain, leaving some of them out."""

    size: int
    domains: Mask
    """By code, whether any of them is there."""
    any_moving: bool
    """Whether one of them is between two domains."""


class GroupState:
    """Change `domains` and `members` only through `put`."""

    def __init__(
        self,
        rule: GroupRule | None = None,
        size: int = 0,
        domains: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        self.rule, self.size = rule, size
        self.domains: dict[str, dict[str, str]] = {}
        """For each occupied domain, its members and their partition labels."""
        self.members: dict[str, tuple[str, ...]] = {}
        """For each member that is in any domain, that one; or two, while it moves."""
        self._places = 0
        self._scope: Scope | None = None
        self._counts: dict[str | None, Counts] = {}
        self._others: tuple[Collection[str], Others] | None = None
        for domain, members in (domains or {}).items():
            for name, label in members.items():
                self.put(name, label, (*self.members.get(name, ()), domain))

    def put(self, name: str, label: str, domains: Collection[str]) -> None:
        """Say where a member is: nowhere, if `domains` is empty. `size` stays as it is."""
        for domain in self.members.pop(name, ()):
            self._count(name, domain, self.domains[domain].pop(name), -1)
            if not self.domains[domain]:
                del self.domains[domain]
        for domain in domains:
            self.domains.setdefault(domain, {})[name] = label
            self._count(name, domain, label, 1)
        if domains:
            self.members[name] = tuple(domains)

    def counts(self, scope: Scope, label: str | None = None) -> Counts:
        """By code, how many members each domain has; with a label, how many that have it."""
        counts = self._counts.get(label) if scope is self._scope else None
        if counts is None or len(counts) != len(scope.values):
            counts = np.zeros(len(scope.values), np.int32)
            for domain, members in self.domains.items():
                if (code := scope.code(domain)) is not None:
                    counts[code] = Counter(members.values())[label] if label else len(members)
            kept = self._counts if scope is self._scope and len(self._counts) < _MOST_LABELS else {}
            self._scope, self._counts, self._others = scope, kept | {label: counts}, None
        return counts

    def others(self, scope: Scope, left_out: Collection[str]) -> Others:
        counts = self.counts(scope)
        if self._others and self._others[0] is left_out:
            return self._others[1]
        theirs = [self.members[name] for name in left_out if name in self.members]
        places = [domain for domains in theirs for domain in domains]
        if codes := [code for domain in places if (code := scope.code(domain)) is not None]:
            counts = counts - np.bincount(codes, minlength=len(counts))
        count = len(self.members) - len(theirs)
        self._others = left_out, Others(count, counts > 0, self._places - len(places) > count)
        return self._others[1]

    def _count(self, name: str, domain: str, label: str, sign: int) -> None:
        self._places += sign
        if self._others and name not in self._others[0]:
            self._others = None
        if self._scope and (code := self._scope.code(domain)) is not None:
            for counted in (None, label):
                # One that is too short is from before a new domain, and will be made again.
                if code < len(self._counts.get(counted, ())):
                    self._counts[counted][code] += sign
