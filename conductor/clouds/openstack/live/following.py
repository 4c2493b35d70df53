"""The loop that keeps the ledger equal to Placement.

It needs no notification, and nothing saved: each pass compares the two as they are. So it makes
no difference who placed a server, or for how long nobody was looking.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta

from conductor.client import Client
from conductor.clouds.openstack.live.catalog import SOURCE, Catalog, Reader
from conductor.clouds.openstack.live.cloud import Cloud
from conductor.clouds.openstack.live.hosts import Hosts, is_away, tolerating
from conductor.clouds.openstack.live.metrics import Metrics
from conductor.clouds.openstack.live.servers import Servers
from scheduler_worker.contract import Adoption, HostStatus, Instance

_log = logging.getLogger(__name__)

_ROUND_S = 600
"""Every host is read at least this often, for what changes in Placement behind Nova's back."""
_OVERLAP = timedelta(seconds=60)
"""Nova frees an allocation some time after it changes the server, and clocks differ."""
_FIRST_LOOK_BACK = timedelta(hours=1)


class Follower:
    def __init__(
        self, client: Client, cloud: Cloud, servers: Servers, metrics: Metrics, interval_s: float
    ) -> None:
        self.catalog = Catalog([], {}, [], "")
        self.is_current = False
        """From the end of a pass until the conductor is found to be away."""
        self.is_stopping = False
        """Once Nova shuts down, a pass that fails is the last."""
        self._client, self._cloud, self._servers = client, cloud, servers
        self._metrics, self._interval_s = metrics, interval_s
        self._reader, self._hosts = Reader(cloud), Hosts(client)
        self._since = datetime.now(UTC) - _FIRST_LOOK_BACK
        self._changed: Mapping[str, object] = {}
        self._read_at: dict[str, float] = {}
        self._due: set[str] = set()
        """Hosts that were read, and not yet compared."""
        self._unsettled: set[str] = set()
        self._wanted = threading.Event()
        self._next_pass = threading.Event()

    def run(self) -> None:
        while True:
            self._wanted.clear()
            done, self._next_pass = self._next_pass, threading.Event()
            try:
                self.follow()
            except Exception as error:
                if self.is_stopping:
                    return
                if is_away(error):
                    self.is_current = False
                _log.error(
                    "The ledger is not following Nova: %s", error, exc_info=not is_away(error)
                )
            done.set()
            self._wanted.wait(self._interval_s)

    def catch_up(self, timeout_s: float) -> None:
        """Wait for a pass that starts after now. All who wait at once share it."""
        done = self._next_pass
        self._wanted.set()
        done.wait(timeout_s)

    def follow(self) -> None:
        began = datetime.now(UTC)
        # The ledger comes first: a host or a claim in it was in Placement by the time we look.
        ledger = {host.name: host for host in self._client.hosts()}
        if 2 * len(ledger) < len(self.catalog.hosts):
            self.is_current = False  # it was lost, and takes a while to fill
        changed, overdue = self._cloud.changed(self._since - _OVERLAP), self._overdue()
        catalog, fresh = self._reader.read(overdue | self._doubted(ledger, changed))
        self.catalog = catalog
        self._read_at = {name: self._read_at.get(name, 0) for name in catalog.hosts}
        self._read_at |= dict.fromkeys(fresh & catalog.hosts.keys(), time.monotonic())
        self._due |= fresh
        self._hosts.define(catalog, ledger, overdue)

        gone = {name for name, host in ledger.items() if host.source == SOURCE}
        gone -= catalog.hosts.keys()
        news = {uuid for uuid, mark in changed.items() if self._changed.get(uuid) != mark}
        self._compare((self._due & catalog.hosts.keys()) | gone, news)
        for name in gone:
            self._hosts.remove(name)

        self._since, self._changed, self._due = began, changed, set()
        self._metrics.followed.set_to_current_time()
        if not self.is_current:
            _log.info("The ledger has caught up with Nova's %d hosts", len(catalog.hosts))
        self.is_current = True

    def _overdue(self) -> set[str]:
        """The hosts whose turn it is, a few in each pass."""
        now = time.monotonic()
        late = sorted((at, name) for name, at in self._read_at.items() if now - at > _ROUND_S / 2)
        share = 1 + int(2 * len(self._read_at) * self._interval_s / _ROUND_S)
        return {name for _, name in late[:share]}

    def _doubted(self, ledger: Mapping[str, HostStatus], changed: Collection[str]) -> set[str]:
        found = set()
        for name, tree in self.catalog.hosts.items():
            host = ledger.get(name)
            used = host and {resource: amount for resource, amount in host.used.items() if amount}
            differs = not host or host.builds or used != tree.usage
            if differs or any(consumer in changed for consumer in tree.consumers):
                found.add(name)
        return found

    def _compare(self, hosts: Iterable[str], news: Collection[str]) -> None:
        """Find the consumers on which the ledger and Placement may differ, and settle each."""
        groups, suspects = self._cloud.groups(), set(self._unsettled)
        leftovers: defaultdict[str, dict[str, Instance]] = defaultdict(dict)
        for name in hosts:
            tree = self.catalog.hosts.get(name)
            held = dict(tree.consumers) if tree else {}
            records = self._on_host(name)
            nodes_differ = self._nodes_differ(name, records)
            for record in records:
                consumer, is_leftover, _ = record.instance_id.partition("@")
                if is_leftover:
                    leftovers[consumer][record.instance_id] = record
                    suspects.add(consumer)
                local = {k: v for k, v in record.resources.items() if k not in record.pools}
                if (
                    held.pop(consumer, None) != local
                    or record.state != "active"
                    or consumer in news
                    or nodes_differ
                    or any(group["name"] not in groups for group in record.groups)
                ):
                    suspects.add(consumer)
            suspects.update(held)

        unsettled = set(suspects)
        for consumer in sorted(suspects):
            with tolerating(f"server {consumer}"):
                if self._settle(consumer, leftovers):
                    unsettled.remove(consumer)
        self._unsettled = unsettled
        self._metrics.unsettled.set(len(unsettled))

    def _nodes_differ(self, name: str, records: list[Instance]) -> bool:
        """Whether nova-compute counts its NUMA nodes otherwise than these records would."""
        ours: Counter[int] = Counter()
        for record in records:
            ours.update(
                {each.node: round(each.resources.get("memory_mb", 0)) for each in record.numa}
            )
        return any(node.memory_usage != ours[node.id] for node in self.catalog.numa(name))

    def _on_host(self, name: str) -> list[Instance]:
        with tolerating(f"host {name}"):
            return list(map(Instance.model_validate, self._client.items("instances", host=name)))
        return []

    def _settle(self, consumer: str, leftovers: Mapping[str, Mapping[str, Instance]]) -> bool:
        """What Placement holds for no running server is kept charged, as `CONSUMER@HOST`."""
        found = self._servers.settle(self._cloud.owner(consumer), self.catalog)
        if found is None:
            return False
        wanted = {f"{holder}@{site.host}": site for holder, site in found.leftovers}
        for holder in found.consumers:
            for name, record in leftovers.get(holder, {}).items():
                if wanted.get(name) == (record.host, record.resources, record.pools):
                    del wanted[name]
                else:
                    self._client.release(name)
        for name, site in wanted.items():
            self._client.adopt(
                name, Adoption.model_validate(site._asdict() | {"unexplained": True})
            )
        return found.at_rest
