"""Every host, pool and quota, as the engine sees them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.engine.state.allocation import HOST, POOL, Account, Charges
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows
from scheduler_worker.engine.state.attributes import Attribute, Scope
from scheduler_worker.engine.state.cache import Memo
from scheduler_worker.engine.state.columns import Owners


class Traits(NamedTuple):
    """The parts of a host's definition that are not amounts."""

    attributes: dict[str, Any]
    pools: tuple[str, ...]
    projects: frozenset[str] | None


class Fleet:
    def __init__(self) -> None:
        self.hosts = Owners()
        self.pools = Owners()
        self.traits: dict[str, Traits] = {}
        self.quotas: dict[str, Account] = {}
        """By project, for those that have limits."""
        self.now = 0
        self.ready: Mask = np.zeros(0, bool)
        self.penalised: Mask | None = None
        self.by_definition = Memo()
        """What follows from the hosts' and pools' definitions alone."""
        self.by_status = Memo()
        """What follows from those, and from which hosts are ready."""
        self.by_usage = Memo()
        """The strategy's shares, which also follow usage and keep themselves up to date."""

    def define(self, hosts: Mapping[str, Host | None], pools: Mapping[str, Pool | None]) -> None:
        """Add, redefine and (for None) remove hosts and pools. Call `tick` before planning."""
        self.hosts.define(hosts)
        self.pools.define(pools)
        for name, host in hosts.items():
            if host is None:
                self.traits.pop(name, None)
            else:
                projects = frozenset(host.projects) if host.projects else None
                self.traits[name] = Traits(host.attributes, tuple(host.pools), projects)
        for memo in (self.by_definition, self.by_status, self.by_usage):
            memo.clear()

    def tick(self, now: int) -> None:
        """Work out which hosts are ready, and which penalised, at a time in milliseconds."""
        self.now = now
        ready = ~self.hosts.cordoned & (self.hosts.fresh_until >= now)
        if not np.array_equal(ready, self.ready):
            self.ready = ready
            self.by_status.clear()
        penalised = self.hosts.penalised_until > now
        self.penalised = penalised if penalised.any() else None

    def charge(self, charges: Charges, sign: int = 1) -> None:
        for owner, amounts in charges.items():
            name = owner.partition("/")[2]
            if (owners := self.owners_like(owner)) is not None:
                owners.charge(name, amounts, sign)
            elif name in self.quotas:
                used = self.quotas[name].setdefault("used", {})
                for resource, amount in amounts.items():
                    used[resource] = used.get(resource, 0) + sign * amount

    def owners_like(self, owner: str) -> Owners | None:
        """The table that an owner is in; a project is in none."""
        if owner.startswith(HOST):
            return self.hosts
        return self.pools if owner.startswith(POOL) else None

    def value(self, host: str, attribute: str) -> Any:
        return host if attribute == "host" else self.traits[host].attributes.get(attribute)

    def attribute(self, name: str) -> Attribute:
        return self.by_definition.get(
            ("attribute", name),
            lambda: Attribute(self.value(host, name) for host in self.hosts.names),
        )

    def scope(self, attribute: str) -> Scope:
        return self.by_definition.get(
            ("scope", attribute), lambda: Scope(attribute, self.attribute(attribute))
        )

    def pool_rows(self) -> Rows:
        """For each host a row of its pools, in its own order, padded with -1."""

        def build() -> Rows:
            listed = [self.traits[name].pools for name in self.hosts.names]
            table = np.full((len(listed), max([1, *map(len, listed)])), -1, np.intp)
            for row, pools in enumerate(listed):
                table[row, : len(pools)] = [self.pools.rows.get(pool, -1) for pool in pools]
            return table

        return self.by_definition.get("pool_rows", build)

    def pool_spare(self, resource: str) -> Amounts:
        """The most that one instance could take now from each pool."""
        spare = self.pools.column(resource).spare()
        for name, low in self.pools.low.items():
            if resource in low:
                spare[self.pools.rows[name]] = 0
        return spare

    def spare(self, resource: str) -> Amounts:
        """The most that one instance could take now on each host, its pools included."""
        own = self.hosts.column(resource).spare()
        return self._or_best_pool(resource, own, self.pool_spare(resource))

    def largest(self, resource: str) -> Amounts:
        """The most that one instance could take on each host if everything were empty."""
        own = self.hosts.column(resource).largest
        return self._or_best_pool(resource, own, self.pools.column(resource).largest)

    def _or_best_pool(self, resource: str, own: Amounts, by_pool: Amounts) -> Amounts:
        if resource not in self.pools.columns:
            return own
        pooled = np.append(by_pool, 0)[self.pool_rows()].max(axis=1)
        return np.where(self.hosts.column(resource).present, own, pooled)
