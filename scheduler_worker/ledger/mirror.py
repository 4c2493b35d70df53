"""A process's copy of the fleet, kept up to date from the ledger."""

import secrets
from collections.abc import Collection, Iterable

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.engine.state.allocation import HOST, POOL, Account, Allocation
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.mix import MOST_KINDS, Mix
from scheduler_worker.engine.state.reservations import KEPT, Reservation, as_in_use, as_planned_on
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import Ledger
from scheduler_worker.ledger.definitions import read_host
from scheduler_worker.ledger.groups import Groups, group_state, scan_places
from scheduler_worker.ledger.policy import governed, policy_of
from scheduler_worker.ledger.residents import Residents

_AT_ONCE = 5000
"""The most instances, and the most groups, that one script is asked for."""


class Mirror:
    def __init__(self, ledger: Ledger, *, for_planning: bool = True) -> None:
        """One that is for planning counts the room that is kept for waiting requests as used."""
        self._ledger, self._for_planning = ledger, for_planning
        self._own_policy = policy_of(ledger.settings)
        self.pending = 0
        """How many requests had no outcome at the last look."""
        self.answered: list[str] = []
        """Those of the requests named in the last look that had an outcome."""
        self.reset()

    def reset(self) -> None:
        """Forget the fleet, so that the next look loads all of it."""
        self.fleet = Fleet()
        self.reader = secrets.token_hex(8)
        self.cursor = 0
        self.bookmark: int | None = None
        self._defined = 0
        self._definitions: list[tuple[str, str]] = []
        self._accounts: dict[str, Account] = {}
        """Those that have been read and not yet applied."""
        self._policy = self._own_policy
        self._groups = Groups()
        self._reservations: dict[str, Reservation] = {}
        self._world: World | None = None

    def look(
        self,
        instances: Collection[str] = (),
        groups: Collection[str] = (),
        requests: Collection[str] = (),
    ) -> World:
        """The fleet, these instances and groups, and those instances' groups, at one instant.

        What is tried on the world is taken back at the next look, unless it is kept.
        """
        if self._world:
            self._world.undo_to(0)
        self._groups.prune()
        names = list(dict.fromkeys(instances))
        # The commit checks each instance's revision, so an excess may be read a moment earlier.
        found = self._read_instances(names[_AT_ONCE:])
        names, wanted = names[:_AT_ONCE], set(groups)
        while True:
            page, allocations = self._sync(wanted, names, requests)
            if "now" not in page:
                continue
            held = found | {n: each for n, each in zip(names, allocations, strict=True) if each}
            wanted.update(
                group_key(allocation["project"], member["name"])
                for allocation in held.values()
                for member in allocation.get("groups", ())
            )
            if wanted <= self._groups.loaded.keys():
                break
        self._defined, self.pending = page["cursor"], page["pending"]
        self.answered = page["answered"]
        if "site" in page:
            self._policy = governed(self._own_policy, dict(page["site"]))
        if "reservations" in page and self._for_planning:
            known = self._reservations | dict(page["reservations"]["changed"])
            self._reservations = {each: known[each] for each in page["reservations"]["ids"]}
        self.fleet.tick(page["now"])
        self._world = World(self.fleet, self._policy, self._groups.use(wanted), held)
        self._world.reservations = dict(self._reservations)
        self._world.mix = Mix(self._commonest_kinds)
        self._world.read_residents = Residents(
            self._ledger, self.cursor, instances, self._groups.loaded
        )
        return self._world

    def keep(self, bookmark: int, *, is_all: bool) -> None:
        """Say that all that was tried on the last world is now in the ledger.

        If that `is_all` that has changed any account, the next look need not read it back.
        """
        self._world, self.bookmark = None, bookmark
        if is_all:
            self.cursor = bookmark

    def _sync(
        self, groups: set[str], instances: list[str], requests: Collection[str]
    ) -> tuple[Json, list[Allocation]]:
        """Apply one page. Only the last has the time and the instances' allocations."""
        loaded = self._groups.loaded
        lacking = list(groups - loaded.keys())[:_AT_ONCE]
        args = {
            "reader": self.reader,
            "bookmark": self.bookmark,
            "cursor": self.cursor,
            "defined": self._defined,
            "group_log": self._groups.position if loaded else None,
            "groups": lacking,
            "instances": instances,
            "requests": list(requests),
        }
        answer = self._ledger.run("sync", args, durable=False)
        if not answer:
            self.reset()
            return {}, []
        page, accounts, log, sent, allocations = answer
        self._definitions += page["definitions"]
        self._accounts.update(zip(page["owners"], accounts, strict=True))
        # Adding hosts moves every row, so a large fleet is loaded several pages at a time.
        if "now" in page or len(self._accounts) > _AT_ONCE:
            update_fleet(
                self.fleet, self._definitions, self._accounts, for_planning=self._for_planning
            )
            self._definitions, self._accounts = [], {}
        self.cursor, self.bookmark = page["cursor"], page["bookmark"]
        self._groups.follow(log, page.get("group_log"))
        for key, (head, ids, places) in zip(lacking, sent, strict=False):
            members = (
                scan_places(self._ledger, key) if ids is False else zip(ids, places, strict=True)
            )
            self._groups.loaded[key] = group_state(head, dict(members))
        return page, allocations

    def _commonest_kinds(self) -> dict[str, int]:
        """They only rank hosts, so they need not be of the look's very instant."""
        key = self._ledger.key("commonest")
        [flat] = self._ledger.read(("ZRANGE", key, -MOST_KINDS, -1, "WITHSCORES"))
        return {kind.decode(): int(n) for kind, n in zip(flat[::2], flat[1::2], strict=True)}

    def _read_instances(self, names: list[str]) -> dict[str, Allocation]:
        found: dict[str, Allocation] = {}
        for start in range(0, len(names), _AT_ONCE):
            part = names[start : start + _AT_ONCE]
            found.update(zip(part, self._ledger.fields("allocations", part), strict=True))
        return {name: allocation for name, allocation in found.items() if allocation}


def update_fleet(
    fleet: Fleet,
    definitions: Iterable[tuple[str, str]],
    accounts: dict[str, Account],
    *,
    for_planning: bool = False,
) -> None:
    """Apply stored definitions and accounts. An owner without a revision was removed."""
    hosts: dict[str, Host | None] = {}
    pools: dict[str, Pool | None] = {}
    removed = [(owner, "") for owner, account in accounts.items() if not account]
    for owner, text in (*definitions, *removed):
        if owner.startswith(HOST):
            hosts[owner.removeprefix(HOST)] = read_host(text) if text else None
        elif owner.startswith(POOL):
            pools[owner.removeprefix(POOL)] = Pool.model_validate_json(text) if text else None
    if hosts or pools:
        fleet.define(hosts, pools)
    for owner, account in accounts.items():
        name, table = owner.partition("/")[2], fleet.table_of(owner)
        if account and KEPT in account.get("used", ()):
            account = account | {
                "used": (as_planned_on if for_planning else as_in_use)(account["used"])
            }
        if table is not None:
            if account and name in fleet.hardware.hosts and table is fleet.hosts:
                plain = fleet.hardware.apply_usage(name, account.get("used", {}))
                table.apply_account(name, account | {"used": plain})
            elif account:
                table.apply_account(name, account)
        elif account and "revision" in account:
            fleet.quotas[name] = account
        else:
            fleet.quotas.pop(name, None)
