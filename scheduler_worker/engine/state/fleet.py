"""Every host, pool and quota, as the engine sees them."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.engine.state.allocation import HOST, POOL, Account, Charges
from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.attributes import Answers, Attribute, Scope
from scheduler_worker.engine.state.cache import Cache
from scheduler_worker.engine.state.hardware.tables import Hardware
from scheduler_worker.engine.state.matching import Predicate, domain_name
from scheduler_worker.engine.state.table import Table, recount

T = TypeVar("T")

_MOST_PATCHED = 500
"""When more hosts than this change at once, it is quicker to read the fleet afresh."""


class HostProperties(NamedTuple):
    """The parts of a host's definition that are not amounts."""

    attributes: dict[str, Any]
    pools: tuple[str, ...]
    projects: frozenset[str] | None


class Fleet:
    def __init__(self) -> None:
        self.hosts = Table()
        self.pools = Table()
        self.hardware = Hardware(self.hosts)
        self.properties: dict[str, HostProperties] = {}
        self.attribute_names: Counter[str] = Counter()
        """For each attribute that any host has, how many do."""
        self.pool_attributes: dict[str, dict[str, Any]] = {}
        """By pool, for those that have any."""
        self._pools_as_hosts: Fleet | None = None
        self.quotas: dict[str, Account] = {}
        """By project, for those that have limits."""
        self.now = 0
        self.uncordoned: Mask = np.zeros(0, bool)
        self.fresh: Mask = np.zeros(0, bool)
        self.all_ready = True
        self.penalised: Mask | None = None
        # These two take a Python loop over the hosts to fill, so a change patches them.
        self._attributes, self._answers = Cache(), Cache()
        self._derived = Cache()

    @property
    def ready(self) -> Mask:
        return self.uncordoned & self.fresh

    @cached_property
    def device_models(self) -> "Fleet":
        """A host for each model of device, so that their attributes are tested as hosts' are."""
        return Fleet()

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """A value that is kept until any host or pool is added, redefined or removed."""
        return self._derived.get(key, build)

    def define(self, hosts: Mapping[str, Host | None], pools: Mapping[str, Pool | None]) -> None:
        """Add, redefine and (for None) remove hosts and pools. Call `tick` before planning."""
        sources = self.hosts.define(hosts)
        if models := self.hardware.define(hosts, sources):
            self.device_models.define(models, {})
        self.pools.define(pools)
        for name, pool in pools.items():
            self._pools_as_hosts = None
            self.pool_attributes.pop(name, None)
            if pool and pool.attributes:
                self.pool_attributes[name] = pool.attributes
        for name, host in hosts.items():
            if before := self.properties.pop(name, None):
                recount(self.attribute_names, before.attributes, -1)
            if host:
                projects = frozenset(host.projects) if host.projects else None
                self.properties[name] = HostProperties(host.attributes, tuple(host.pools), projects)
        self.attribute_names.update(chain(*(h.attributes for h in hosts.values() if h)))
        self._derived = Cache()
        changed = {name: self.hosts.rows[name] for name, host in hosts.items() if host}
        for key, attribute in self._attributes.items():
            if len(changed) > _MOST_PATCHED or attribute.is_bloated:
                self._attributes.discard(key)
            else:
                attribute.patch(sources, changed)

    def tick(self, now: int) -> None:
        """Work out which hosts are ready, and which penalised, at a time in milliseconds."""
        self.now = now
        self.uncordoned = ~self.hosts.cordoned
        self.fresh = (self.hosts.fresh_until >= now) & self.hosts.healthy
        self.all_ready = bool(self.ready.all())
        penalised = self.hosts.penalised_until > now
        self.penalised = penalised if penalised.any() else None

    def charge(self, charges: Charges, sign: int = 1) -> None:
        for owner, amounts in charges.items():
            kind, _, name = owner.partition("/")
            if kind == "host" and name in self.hardware.hosts:
                self.hosts.charge(name, self.hardware.charge(name, amounts, sign), sign)
            elif kind != "project":
                (self.hosts if kind == "host" else self.pools).charge(name, amounts, sign)
            elif name in self.quotas:
                used = self.quotas[name].setdefault("used", {})
                for resource, amount in amounts.items():
                    if total := used.pop(resource, 0) + sign * amount:
                        used[resource] = total

    def table_of(self, owner: str) -> Table | None:
        """A project is in none."""
        if owner.startswith(HOST):
            return self.hosts
        return self.pools if owner.startswith(POOL) else None

    def value(self, host: str, attribute: str) -> Any:
        return host if attribute == "host" else self.properties[host].attributes.get(attribute)

    def has_attribute(self, name: str) -> bool:
        return name == "host" or name in self.attribute_names

    def attribute(self, name: str) -> Attribute:
        if not self.has_attribute(name):
            name = ""  # all the names that no host has share one column, with no value in it
        return self._encoded(("attribute", name), lambda host: self.value(host, name))

    def scope(self, name: str) -> Scope:
        if not self.has_attribute(name):
            name = ""
        return self._attributes.get(
            ("scope", name),
            lambda: Scope(lambda host: domain_name(name, self.value(host, name)), self.hosts.names),
        )

    def in_a_domain(self, scope: str) -> Mask:
        """The hosts that have a single value for this attribute."""
        return self.cached(
            ("in a domain", scope),
            lambda: self.where(self.scope(scope), "any", lambda: lambda name: name is not None),
        )

    def where(self, attribute: Attribute, key: Hashable, test: Callable[[], Predicate]) -> Mask:
        """The hosts whose value passes a test. `key` names the test, which is made if needed."""
        answers = self._answers.get((attribute.identity, key), lambda: Answers(attribute))
        return answers.by_host(attribute, test)

    def reserved_for(self) -> Attribute:
        """The projects that each host is kept for."""
        return self._encoded("projects", lambda host: self.properties[host].projects)

    def pool_lists(self) -> tuple[Rows, Rows]:
        """The hosts' distinct lists of pools, as pool rows padded with -1; and each host's list."""

        def build() -> tuple[Rows, Rows]:
            listed = self._encoded("pools", lambda host: self.properties[host].pools)
            table = np.full((len(listed.values), max([1, *map(len, listed.values)])), -1, np.intp)
            for code, pools in enumerate(listed.values):
                table[code, : len(pools)] = [self.pools.rows.get(pool, -1) for pool in pools]
            return table, listed.codes

        return self.cached("pool lists", build)

    def pools_as_hosts(self) -> "Fleet":
        """The pools' attributes, in the same rows, so that they are tested as hosts' are."""
        if self._pools_as_hosts is None:
            hosts = {
                name: Host(name=name, inventory={}).model_copy(
                    update={"attributes": self.pool_attributes.get(name, {})}
                )
                for name in self.pools.names
            }
            self._pools_as_hosts = Fleet()
            self._pools_as_hosts.define(hosts, {})
        return self._pools_as_hosts

    def _encoded(self, key: Hashable, value_of: Callable[[str], Any]) -> Attribute:
        return self._attributes.get(key, lambda: Attribute(value_of, self.hosts.names))
