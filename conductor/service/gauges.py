"""The cell's state as Prometheus gauges, read at each scrape. Every conductor exports the same."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from conductor.service.auditing import DRIFT, UNREPAIRABLE
from conductor.service.cell import Cell
from conductor.service.resilience import UNABSORBABLE
from conductor.service.sender import Sender
from scheduler_worker.contract.fields import USUAL_RESOURCES
from scheduler_worker.engine.state.allocation import resources_of
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.reservations import hosts_of
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, presence, reservations
from scheduler_worker.ledger.server import check_ready, memory
from scheduler_worker.ledger.unfinished import unfinished, waiting_by_reason

_MOST_RESOURCES = 32


class CellGauges(Collector):
    def __init__(self, cell: Cell, sender: Sender) -> None:
        self._cell, self._sender = cell, sender

    def collect(self) -> list[GaugeMetricFamily]:
        """What cannot be read is left out, since zero would be a claim."""
        gauges = [_gauge("broker_up", "Whether the broker answers", self._sender.broker_is_up)]
        writable = False
        with suppress(LedgerUnavailableError):
            ledger = self._cell.ledger
            gauges += [*_work(ledger), *_findings(presence.findings(ledger)), *_memory(ledger)]
            gauges += _reservations(ledger)
            # A Redis that is full, or short of replicas, answers reads and places nothing.
            with suppress(LedgerUnavailableError):
                check_ready(ledger)
                writable = True
            with self._cell.world() as world:
                gauges += [*_hosts(world.fleet), *_amounts(world.fleet)]
        return [*gauges, _gauge("ledger_up", "Whether the ledger takes writes", writable)]


def _gauge(name: str, help_text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"scheduler_{name}", help_text, float(value))


def _work(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    def age(since: float | None) -> float:
        return max(0, now - (since or now)) / 1000

    now, cell = ledger.now(), unfinished(ledger)
    yield _gauge("pending_requests", "Requests without an outcome", cell.pending)
    yield _gauge("waiting_requests", "Pending requests that wait for room", cell.waiting)
    by_reason = GaugeMetricFamily(
        "scheduler_waiting_requests_by_reason", "The same, by their last refusal", labels=["reason"]
    )
    for reason, count in waiting_by_reason(ledger).items():
        by_reason.add_metric([reason], count)
    yield by_reason
    yield _gauge(
        "queued_requests", "Pending requests that wait for a worker", cell.pending - cell.waiting
    )
    yield _gauge("oldest_pending_seconds", "Age of the oldest request", age(cell.accepted))
    yield _gauge("oldest_queued_seconds", "Longest wait for a worker, now", age(cell.queued))
    yield _gauge(
        "oldest_unpublished_seconds", "Age of the outbox's oldest event", age(cell.unpublished)
    )
    yield _gauge("workers", "Workers heard from lately", presence.count_workers(ledger))


def _reservations(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    found = reservations.read_all(ledger).values()
    hosts = {host for each in found for host in hosts_of(each).values()}
    yield _gauge("reservations", "Waiting requests that have room kept", len(found))
    yield _gauge("reserved_hosts", "Hosts on which room is kept", len(hosts))
    victims = sum(len(each["victims"]) for each in found)
    yield _gauge("awaited_victims", "Preempted VMs that have not been released yet", victims)
    amounts = Counter[str]()
    for place in (place for each in found for place in each["places"]):
        amounts.update(resources_of(place["site"]))
    kept = GaugeMetricFamily("scheduler_kept", "What is kept for them", labels=["resource"])
    for resource in dict.fromkeys([*USUAL_RESOURCES, *sorted(amounts)[:_MOST_RESOURCES]]):
        kept.add_metric([resource], amounts[resource] / 1000)
    yield kept


def _memory(ledger: Ledger) -> Iterator[GaugeMetricFamily]:
    used, limit = memory(ledger) or (0, 0)
    if used:
        yield _gauge("ledger_memory_bytes", "Memory that the ledger's Redis uses", used)
    if limit:
        yield _gauge("ledger_memory_limit_bytes", "Its maxmemory, or else its machine's", limit)


def _findings(found: dict[str, int]) -> Iterator[GaugeMetricFamily]:
    by_kind = GaugeMetricFamily(
        "scheduler_audit_findings", "What the last audit found and no repair mends", labels=["kind"]
    )
    for kind in UNREPAIRABLE:
        by_kind.add_metric([kind], found.get(kind, 0))
    yield by_kind
    yield _gauge("audit_drift", "Drift left by the last audit", found.get(DRIFT, 0))
    yield _gauge(
        "unabsorbable_hosts",
        "Hosts whose VMs would not all fit elsewhere, at the last check",
        found.get(UNABSORBABLE, 0),
    )


def _hosts(fleet: Fleet) -> Iterator[GaugeMetricFamily]:
    ready, cordoned = np.count_nonzero(fleet.ready), np.count_nonzero(fleet.hosts.cordoned)
    stale = len(fleet.hosts) - ready - cordoned
    hosts = GaugeMetricFamily("scheduler_hosts", "Hosts by state", labels=["state"])
    for state, count in (("ready", ready), ("cordoned", cordoned), ("stale", stale)):
        hosts.add_metric([state], int(count))
    yield hosts
    penalised = 0 if fleet.penalised is None else int(np.count_nonzero(fleet.penalised))
    yield _gauge("penalised_hosts", "Hosts that rank last for failing boots", penalised)


def _amounts(fleet: Fleet) -> Iterator[GaugeMetricFamily]:
    capacity, used, free = (
        GaugeMetricFamily(f"scheduler_fleet_{name}", help_text, labels=["owner", "resource"])
        for name, help_text in (
            ("capacity", "Capacity of all hosts, or all pools"),
            ("used", "What is allocated on them"),
            ("free", "What is unallocated on those that are ready, if any enforces a limit"),
        )
    )
    for kind, table, usable in (("host", fleet.hosts, fleet.ready), ("pool", fleet.pools, True)):
        stocked = sorted(table.resources, key=lambda name: (name not in USUAL_RESOURCES, name))
        for resource in stocked[:_MOST_RESOURCES]:
            column, labels = table.column(resource), [kind, resource]
            capacity.add_metric(labels, column.capacity.sum(dtype=float) / 1000)
            used.add_metric(labels, (column.capacity - column.free).sum(dtype=float) / 1000)
            if (column.floor == 0).any():  # else it cannot run out
                free.add_metric(labels, (column.free.clip(0) * usable).sum(dtype=float) / 1000)
    yield from (capacity, used, free)
