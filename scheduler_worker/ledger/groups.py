"""The groups that a mirror has loaded. Large ones are kept, and follow the log of writes."""

from collections.abc import Iterable, Mapping, Sequence

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.ledger.connection import Ledger
from scheduler_worker.ledger.scanning import scan

PLACES = "places:"
"""Starts the name of a group's hash of members. Each has its label, and one or two domains."""
OCCUPANCY = "occupancy:"
"""Starts the name of a hard group's hash of domains, each with a count for every label."""

Places = Mapping[str, Sequence[str]]

_SMALLEST_KEPT = 32
_MOST_KEPT = 256
_MOST_MEMBERS_KEPT = 500_000


class Groups:
    def __init__(self) -> None:
        self.loaded: dict[str, GroupState] = {}
        """By key, the least recently used first."""
        self.position: int | None = None
        """The last entry of the log that they reflect."""

    def use(self, keys: Iterable[str]) -> dict[str, GroupState]:
        used = {key: self.loaded.pop(key) for key in keys}
        self.loaded |= used
        return used

    def prune(self) -> None:
        """Drop those that are cheap to read again, and the least recently used."""
        kept: dict[str, GroupState] = {}
        members = 0
        for key, group in reversed(self.loaded.items()):
            if group.size >= _SMALLEST_KEPT:
                kept[key], members = group, members + group.size
                if len(kept) == _MOST_KEPT or members > _MOST_MEMBERS_KEPT:
                    break
        self.loaded = dict(reversed(kept.items()))

    def follow(self, entries: Iterable[dict[str, Json]], position: int | None) -> None:
        """Apply entries of the log. Without a position some were missed, and all is forgotten."""
        self.position = position
        if position is None:
            self.loaded = {}
        for entry in entries:
            for name, writes in entry.items():
                if name == "groups":
                    for key in writes.keys() & self.loaded.keys():
                        _set_head(self.loaded[key], writes[key])
                elif group := self.loaded.get(name.removeprefix(PLACES)):
                    _set_places(group, writes)


def group_state(head: Json | None, places: Places) -> GroupState:
    group = GroupState()
    _set_head(group, head)
    _set_places(group, places)
    return group


def scan_places(ledger: Ledger, key: str) -> Places:
    """Not of one instant: the log from before the scan began must be played over it."""
    return dict(scan(ledger, PLACES + key))


def _set_head(group: GroupState, head: Json | None) -> None:
    group.rule = GroupRule(head["policy"], head["scope"], head["max_per_domain"]) if head else None
    group.size = head["size"] if head else 0


def _set_places(group: GroupState, places: Places) -> None:
    for name, place in places.items():
        label, *domains = place or [""]
        group.put(name, label, domains)
