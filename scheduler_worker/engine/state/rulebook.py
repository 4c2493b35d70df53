"""The site's rules, and which of them bind a VM.

Each test in a rule's `when` is a bit. A VM's bits follow from the few facts about it that any rule
tests, and its rules from its bits. Both steps are cached, so the number of rules hardly counts.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.site import LABELS, RESOURCES, Rule
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.attributes import frozen
from scheduler_worker.engine.state.matching import Predicate, all_hold, predicate

_MOST_CACHED = 1024


class _Test(NamedTuple):
    bit: int
    holds: Predicate
    starts: tuple[str, ...]


class SiteRule:
    """A rule that can be part of a key."""

    def __init__(self, record: Rule) -> None:
        self.record = record
        self.name, self.text = str(record.name), f"rule {record.name}"
        self.prefers = bool(record.prefer)

    def __repr__(self) -> str:
        return self.text


class Binding(NamedTuple):
    all: tuple[SiteRule, ...] = ()
    preferring: tuple[SiteRule, ...] = ()


_UNBOUND = Binding()


class Rulebook:
    def __init__(self, records: Iterable[Rule] = ()) -> None:
        self.rules = sorted(map(SiteRule, records), key=lambda rule: rule.name)
        self._bits: dict[str, int] = {}
        self._tests: dict[str, list[_Test]] = {}
        self._starts: dict[str, tuple[str, ...]] = {}
        """By attribute. ASCII text that starts with none of these is to its tests as no value."""
        self._by_default = 0
        """The tests that hold for a VM that lacks what they test."""
        self._conditions = [all_hold(rule.record.when, self._add_test) for rule in self.rules]
        self._flipped = lru_cache(_MOST_CACHED, typed=True)(self._find_flipped)
        self._unlabelled = lru_cache(_MOST_CACHED)(self._find_unlabelled)
        self._rules_for = lru_cache(_MOST_CACHED)(self._find_rules)

    def binding(
        self, project: str, labels: Mapping[str, Any], resources: Mapping[str, int], action: str
    ) -> Binding:
        """The rules whose `when` holds, in name order. `resources` are in thousandths."""
        if not self.rules:
            return _UNBOUND
        bits = self._unlabelled(project, action, *resources.items())
        for label, value in labels.items():
            # A label such as a name is new for every VM, and mostly of no concern to any test.
            starts = self._starts.get(name := LABELS + label)
            if starts is not None and (
                type(value) is not str or value.startswith(starts) or not value.isascii()
            ):
                bits ^= self._flipped(name, frozen(value))
        return self._rules_for(bits)

    def _find_unlabelled(self, project: str, action: str, *resources: tuple[str, int]) -> int:
        facts: list[tuple[str, Any]] = [("project", project), ("action", action)]
        facts += [(RESOURCES + name, amount / ONE) for name, amount in resources]
        bits = self._by_default
        for name, value in facts:
            if name in self._tests:
                bits ^= self._flipped(name, value)
        return bits

    def _add_test(self, test: Constraint) -> Predicate:
        key, name = test.canonical(), str(test.attribute)
        if key not in self._bits:
            bit, holds = 1 << len(self._bits), predicate(test)
            self._bits[key] = bit
            self._tests.setdefault(name, []).append(_Test(bit, holds, starts := _starts(test)))
            self._starts[name] = self._starts.get(name, ()) + starts
            # A resource that is not asked for does not exist, and its amount is zero.
            if holds(0 if name.startswith(RESOURCES) and test.op != "exists" else None):
                self._by_default |= bit
        bit = self._bits[key]
        return lambda bits: bits & bit != 0

    def _find_flipped(self, name: str, value: Any) -> int:
        """The tests whose answer for this value is not their default."""
        tests, default = self._tests[name], self._by_default
        if isinstance(value, tuple):
            value = list(value)
        elif isinstance(value, str) and value.isascii():
            tests = [test for test in tests if value.startswith(test.starts)]
        return sum([bit for bit, holds, _ in tests if holds(value) != bool(default & bit)])

    def _find_rules(self, bits: int) -> Binding:
        pairs = zip(self.rules, self._conditions, strict=True)
        rules = tuple(rule for rule, holds in pairs if holds(bits))
        return Binding(rules, tuple(rule for rule in rules if rule.prefers))


def _starts(test: Constraint) -> tuple[str, ...]:
    operands = test.value if isinstance(test.value, list) else [test.value]
    texts = [each for each in operands if isinstance(each, str) and each.isascii()]
    if test.op in ("=", "!=", "in", "not_in", "glob") and len(texts) == len(operands):
        return tuple(re.split(r"[*?\[]", text)[0] for text in texts)
    return ("",)
