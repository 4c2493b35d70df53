"""The whole ledger as it was at one instant, read without stalling it.

The hashes are scanned a page at a time while the journal records every write. Playing the journal
over the scan then gives exactly the state at the moment the scan ended.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from scheduler_worker.engine.state.allocation import HOST, Allocation, sites
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.mix import Mix
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.reservations import Reservation
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import Ledger, LedgerUnavailableError, unpack
from scheduler_worker.ledger.groups import OCCUPANCY, PLACES, group_state
from scheduler_worker.ledger.mirror import update_fleet
from scheduler_worker.ledger.policy import governed

_PAGE = 500
_HASHES_AT_ONCE = 100
_JOURNAL_TTL_MS = 30_000
_REPLACED = "The ledger was replaced while it was being read"
_TOP_LEVEL = (
    "definitions", "layers", "retired", "accounts", "groups", "allocations", "reports", "pending",
    "site", "operations", "ended_operations", "reservations", "mix",
)  # fmt: skip


@dataclass(frozen=True)
class Snapshot:
    hashes: defaultdict[str, dict[str, Any]]
    now: int
    seq: int
    repairs: int

    @property
    def allocations(self) -> dict[str, Allocation]:
        return self.hashes["allocations"]

    @property
    def reservations(self) -> dict[str, Reservation]:
        return self.hashes["reservations"]

    def world(self, policy: Policy) -> World:
        """A world with every instance and group in it. `policy` counts unless one is stored.

        Kept room counts as free in it.
        """
        fleet, accounts = Fleet(), self.hashes["accounts"]
        definitions = iter(self.hashes["definitions"].items())
        while page := dict(islice(definitions, 10 * _PAGE)):
            update_fleet(fleet, page.items(), {owner: accounts[owner] for owner in page})
        fleet.tick(self.now)
        groups = {
            key: group_state(head, self.hashes[PLACES + key])
            for key, head in self.hashes["groups"].items()
        }
        policy, mix = governed(policy, self.hashes["site"]), Mix(lambda: self.hashes["mix"])
        return World(fleet, policy, groups, self.allocations, mix=mix)


def take_snapshot(ledger: Ledger) -> Snapshot:
    with ledger.pinned() as pinned:
        reader = _Reader(pinned)
        for name in _TOP_LEVEL:
            reader.scan([name])
        # Any other such hash was empty some time after the journal opened, so the journal has it.
        dependents = sorted(_dependents(reader.hashes))
        for start in range(0, len(dependents), _HASHES_AT_ONCE):
            reader.scan(dependents[start : start + _HASHES_AT_ONCE])
        return reader.finish()


class _Reader:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.hashes: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._start: str | None = None
        self._start = self._hold_journal()["entry"]

    def scan(self, names: Sequence[str]) -> None:
        cursors = dict.fromkeys(names, b"0")
        while cursors:
            self._hold_journal()
            key = self._ledger.key
            pages = self._ledger.read(
                *(("HSCAN", key(name), at, "COUNT", _PAGE) for name, at in cursors.items())
            )
            for name, (cursor, flat) in zip(list(cursors), pages, strict=True):
                for field, raw in zip(flat[::2], flat[1::2], strict=True):
                    self.hashes[name][field.decode()] = unpack(raw)
                cursors[name] = cursor
            cursors = {name: at for name, at in cursors.items() if at != b"0"}

    def finish(self) -> Snapshot:
        end, after = self._hold_journal(), self._start
        while after != end["entry"]:
            span = (self._ledger.key("journal"), f"({after}", end["entry"])
            entries = self._ledger.read(("XRANGE", *span, "COUNT", 20))[0]
            self._hold_journal()
            for entry, (_, writes) in entries:
                after = entry.decode()
                for name, field, value in unpack(writes):
                    if value is False:
                        self.hashes[name].pop(field, None)
                    else:
                        self.hashes[name][field] = value
            if not entries:
                raise LedgerUnavailableError(_REPLACED)
        return Snapshot(self.hashes, end["now"], end["seq"], end["repairs"])

    def _hold_journal(self) -> Any:
        args = {"ttl_ms": _JOURNAL_TTL_MS, "start": self._start}
        answer = self._ledger.run("open_journal", args, durable=False)
        if not answer:
            raise LedgerUnavailableError(_REPLACED)
        return answer


def _dependents(hashes: dict[str, dict[str, Any]]) -> set[str]:
    """The hashes of residents, places and occupancy that these records imply."""
    hosts = {owner.removeprefix(HOST) for owner in hashes["accounts"] if owner.startswith(HOST)}
    groups = set(hashes["groups"])
    for allocation in hashes["allocations"].values():
        hosts.update(site["host"] for site in sites(allocation))
        project = allocation["project"]
        groups.update(group_key(project, g["name"]) for g in allocation.get("groups", ()))
    return {f"residents:{host}" for host in hosts} | {
        kind + key for key in groups for kind in (PLACES, OCCUPANCY)
    }
