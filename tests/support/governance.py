"""The checker's view of what operators do: site rules, edits and operations.

Such a call has no event, so all that is known is that it took effect between two places in the
list of events. A claim between the two is wrong only if it is wrong either way.
"""

from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple


class Edit(NamedTuple):
    after: int
    """How many events there were before the call began."""
    until: float
    """How many there were once it was answered; infinite if it may never have taken effect."""
    kind: str
    """`rule`, `host` or `instance`."""
    name: str
    patch: dict | None
    """A JSON Merge Patch. A cordon sets a host's `cordoned`."""


class Operation(NamedTuple):
    after: int
    until: float
    spec: dict
    is_finished: bool
    """Whether it said, by `until`, that it had emptied its hosts."""


class Timeline:
    def __init__(self, edits):
        self._edits = defaultdict(list)
        for edit in sorted(edits, key=lambda each: each.after):
            self._edits[edit.kind, edit.name].append(edit)
        self._rules = [name for kind, name in self._edits if kind == "rule"]

    def versions(self, kind, name, first, position):
        """Each state that a thing may have had when this event was written."""
        states = [first]
        for edit in self._edits.get((kind, name), ()):
            if edit.after <= position:
                edited = [_merged(state, edit.patch) for state in states]
                states = edited if edit.until <= position else states + edited
        return states

    def broken_rules(self, position, vms, sources, targets):
        """Each of the three is the versions of one thing. A new VM's source is None."""
        for name in self._rules:
            rules = self.versions("rule", name, None, position)
            if all(rules) and not any(_allows(*e) for e in product(rules, vms, sources, targets)):
                yield name


def overstepped_bounds(spec, moves):
    """`moves` has the claim, source and destination of each that the operation has under way."""
    if len({claim for claim, _, _ in moves}) < 2:
        return  # an affinity group moves as one, whatever its size
    if len(moves) > spec["at_once"]:
        yield f"{len(moves)} moves are under way"
    for host, count in Counter(host for _, *ends in moves for host in ends).items():
        if count > spec.get("per_host", count):
            yield f"{count} moves are under way at {host}"


def _allows(rule, vm, source, target):
    facts = vm | {f"labels.{name}": value for name, value in vm["labels"].items()}
    if not all(_holds(test, facts) for test in rule.get("when", ())):
        return True
    here, there = (source or target)["attributes"], target["attributes"]
    kept = all(here.get(name) == there.get(name) for name in rule.get("keep", ()))
    return kept and all(_holds(test, there) for test in rule.get("require", ()))


def _holds(test, facts):
    assert test["op"] == "=", "the only operator that the checker knows"
    return facts.get(test["attribute"]) == test["value"]


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    new = old | {name: _merged(old.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in new.items() if value is not None}
