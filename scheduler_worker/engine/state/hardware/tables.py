"""The hardware of every host that has any."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from scheduler_worker.contract.hosts import Host
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Rows
from scheduler_worker.engine.state.hardware.blocks import Block, Shape, shape_of
from scheduler_worker.engine.state.hardware.counters import (
    MEMORY,
    PAGED,
    is_hardware,
    ordinary_memory,
    plain_amounts,
)
from scheduler_worker.engine.state.hardware.machine import Machine, Size
from scheduler_worker.engine.state.table import Table, recount


class Hardware:
    def __init__(self, hosts: Table) -> None:
        self._table = hosts
        self.hosts: dict[str, Machine] = {}
        self.blocks: dict[Shape, Block] = {}
        self._block_of: dict[str, Block] = {}
        self.kinds: Counter[str] = Counter()
        """For each kind of device, how many there are."""
        self.sizes: Counter[Size] = Counter()
        """How many hosts there are of each."""
        self._models: Counter[str] = Counter()
        self.paged: dict[str, int] = {}
        """For hosts with huge pages: how much of their `memory_mb` is not ordinary memory."""
        self._kept_for_pages: Amounts = np.zeros(0, np.int64)
        self.worked_out: dict[Hashable, Any] = {}
        """For results that hold until anything is charged, so that a decision has each once."""

    def block_of(self, host: str) -> Block:
        return self._block_of[host]

    def ordinary_free(self, rows: Rows | slice | int = slice(None)) -> Amounts:
        """For each host, the free memory that is not in huge pages. Plenty if it has none."""
        return self._table.column(MEMORY).free[rows] - self._kept_for_pages[rows]

    def ordinary_capacity(self) -> Amounts:
        capacity = np.full(len(self._table), UNLIMITED)
        rows = [self._table.rows[name] for name in self.paged]
        capacity[rows] = self._table.column(MEMORY).capacity[rows] - [*self.paged.values()]
        return capacity

    def define(
        self, hosts: Mapping[str, Host | None], sources: Rows | None
    ) -> dict[str, Host | None]:
        """Follow `Table.define`. Usage stays as it is.

        Returns the models of device that came and went, each as a host: see `Fleet.device_models`.
        """
        self.worked_out.clear()
        if sources is not None:
            self._kept_for_pages = np.append(self._kept_for_pages, -UNLIMITED)[sources]
        made = {name: Machine(h) for name, h in hosts.items() if h and (h.numa or h.devices)}
        if not (made or self.hosts):
            return {}
        models = self._count_devices(hosts, made)
        for name in made.keys() & self.hosts.keys():
            if made[name].is_made_like(self.hosts[name]):
                made[name] = self.hosts[name]
        old = {n: self.hosts[n] for n in hosts if self.hosts.get(n) not in (None, made.get(n))}
        self._remove(old)
        self._add({name: each for name, each in made.items() if name not in self.hosts})
        for name, host in hosts.items():
            self.paged.pop(name, None)
            if host and (ordinary := ordinary_memory(host)) is not None:
                self.paged[name] = host.inventory[MEMORY].capacity_milli - ordinary
            if name in old and name in made:
                self._set_used(name, old[name].usage())
            elif host:
                self._read_pages(name)
        return models

    def charge(self, host: str, amounts: Mapping[str, int], sign: int) -> Mapping[str, int]:
        """Take the hardware's part of a charge, and return the rest."""
        self.worked_out.clear()
        used = self.hosts[host].used
        plain = plain_amounts(amounts)
        if own := {c: used(c) + sign * n for c, n in amounts.items() if c not in plain}:
            self._set_used(host, own)
        return plain

    def apply_usage(self, host: str, used: Mapping[str, int]) -> dict[str, int]:
        """Take the hardware's part of an account's counters, and return the rest."""
        self.worked_out.clear()
        before = self.hosts[host].usage()
        changed = {c: used.get(c, 0) for c, _ in before.items() ^ used.items() if is_hardware(c)}
        if changed:
            self._set_used(host, changed)
            self._table.note_change(self._table.rows[host])
        return plain_amounts(used)

    def overfull(self, host: str) -> Iterator[tuple[str, int, int]]:
        """Each of a host's counters that is past its limit, with its usage and that limit."""
        if machine := self.hosts.get(host):
            yield from machine.overfull()
            if host in self.paged:
                used = self._table.used(host, MEMORY) - machine.used(PAGED)
                if used > (limit := self._table.stock(host, MEMORY).capacity - self.paged[host]):
                    yield MEMORY, used, limit

    def _set_used(self, host: str, totals: Mapping[str, int]) -> None:
        machine, block = self.hosts[host], self._block_of[host]
        column, nodes = block.columns[host], set()
        for counter, total in totals.items():
            machine.set_used(counter, total)
            if thread := machine.threads.by_counter.get(counter):
                nodes.add(thread[1])
            elif counter in machine.node_at:
                nodes.add(machine.node_at[counter])
            elif counter in machine.device_at:
                block.read_device(column, machine, machine.device_at[counter])
        for position in nodes:
            block.read_node(column, machine, position)
        self._read_pages(host)

    def _read_pages(self, host: str) -> None:
        whole = self.paged.get(host)
        kept = -UNLIMITED if whole is None else whole - self.hosts[host].used(PAGED)
        self._kept_for_pages[self._table.rows[host]] = kept

    def _count_devices(
        self, hosts: Mapping[str, Host | None], made: Mapping[str, Machine]
    ) -> dict[str, Host | None]:
        models: dict[str, Host | None] = {}
        for name, host in hosts.items():
            for sign, machine in ((1, made.get(name)), (-1, self.hosts.get(name))):
                for position, device in enumerate(machine.devices if machine else ()):
                    model = str(device.model)
                    if host and model not in self._models:
                        as_host = Host.model_validate(
                            {"name": model, "inventory": {device.kind: 1}}
                        )
                        attributes = host.devices[position].attributes
                        models[model] = as_host.model_copy(update={"attributes": attributes})
                    recount(self.kinds, [device.kind], sign)
                    recount(self._models, [model], sign)
                    if model not in self._models:
                        models[model] = None
        return models

    def _remove(self, machines: Mapping[str, Machine]) -> None:
        self.sizes -= Counter(each.size for each in machines.values())
        by_block: defaultdict[Block, list[str]] = defaultdict(list)
        for name in machines:
            del self.hosts[name]
            by_block[self._block_of.pop(name)].append(name)
        for block, names in by_block.items():
            block.remove(names)
            if not block.columns:
                del self.blocks[block.shape]

    def _add(self, machines: Mapping[str, Machine]) -> None:
        self.sizes.update(each.size for each in machines.values())
        by_shape: defaultdict[Shape, dict[str, Machine]] = defaultdict(dict)
        for name, machine in machines.items():
            by_shape[shape_of(machine)][name] = self.hosts[name] = machine
        for shape, members in by_shape.items():
            added = Block(shape, members)
            if (block := self.blocks.setdefault(shape, added)) is not added:
                block.extend(added)
            self._block_of |= dict.fromkeys(members, block)
