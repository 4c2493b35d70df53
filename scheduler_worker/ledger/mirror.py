"""A process's copy of the fleet, kept up to date from the ledger."""

import secrets
from collections.abc import Collection, Iterable
from typing import Any

from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.engine.state.allocation import HOST, POOL, Account
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import Ledger
from scheduler_worker.ledger.policy import policy_of

_PAGE = 2000


class Mirror:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._policy = policy_of(ledger.settings)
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
        while True:
            args = {
                "reader": self.reader,
                "bookmark": self.bookmark,
                "cursor": self.cursor,
                "defined": self._defined,
                "page": _PAGE,
                "instances": list(instances),
                "groups": list(groups),
                "requests": list(requests),
            }
            answer = self._ledger.run("sync", args, durable=False)
            if not answer:
                self.reset()
                continue
            page, accounts, found = answer
            by_owner = dict(zip(page["owners"], accounts, strict=True))
            update_fleet(self.fleet, page["definitions"], by_owner)
            self.cursor, self.bookmark = page["cursor"], page["bookmark"]
            if not page["more"]:
                break
        self._defined, self.pending = page["cursor"], page["pending"]
        self.answered = page["answered"]
        self.fleet.tick(page["now"])
        states = {
            key: group_state(head, dict(zip(domains, members, strict=True)))
            for key, head, domains, members in found
        }
        self._world = World(self.fleet, self._policy, states, dict(page["instances"]))
        return self._world

    def keep(self, bookmark: int) -> None:
        """Say that all that was tried on the last world is now in the ledger."""
        self._world, self.bookmark = None, bookmark


def update_fleet(
    fleet: Fleet, definitions: Iterable[tuple[str, str]], accounts: dict[str, Account]
) -> None:
    """Apply stored definitions and accounts. An owner without a revision was removed."""
    hosts: dict[str, Host | None] = {}
    pools: dict[str, Pool | None] = {}
    removed = [(owner, "") for owner, account in accounts.items() if not account]
    for owner, text in (*definitions, *removed):
        if owner.startswith(HOST):
            hosts[owner.removeprefix(HOST)] = Host.model_validate_json(text) if text else None
        elif owner.startswith(POOL):
            pools[owner.removeprefix(POOL)] = Pool.model_validate_json(text) if text else None
    if hosts or pools:
        fleet.define(hosts, pools)
    for owner, account in accounts.items():
        name, table = owner.partition("/")[2], fleet.table_of(owner)
        if table is not None:
            if account:
                table.apply_account(name, account)
        elif account and "revision" in account:
            fleet.quotas[name] = account
        else:
            fleet.quotas.pop(name, None)


def group_state(head: dict[str, Any], domains: dict[str, dict[str, str]]) -> GroupState:
    rule = GroupRule(head["policy"], head["scope"], head["max_per_domain"])
    return GroupState(rule, head["size"], domains)
