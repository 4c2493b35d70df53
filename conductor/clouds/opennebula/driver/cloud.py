"""The hosts, datastores and networks of a call, and what is left of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import datastores, hosts
from conductor.clouds.opennebula.driver.hardware import Hardware
from conductor.clouds.opennebula.driver.ranks import Ranking
from conductor.clouds.opennebula.driver.supplies import Need, Supplies, Supply
from conductor.clouds.opennebula.driver.waiting import Vm
from conductor.clouds.opennebula.elements import ids, leaves, number, required, text
from conductor.clouds.units import KIB
from conductor.files.report import Warn, explain
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json


class Machine(NamedTuple):
    definition: Host
    usage: Json
    cluster: str
    hardware: Hardware


class Cloud:
    """Whatever cannot be read is warned of and left out, so that the rest can still be used."""

    def __init__(self, call: Element, warn: Warn) -> None:
        self.hosts: dict[str, Machine] = {}
        self._supplies = Supplies()
        self._clusters: dict[Supply, set[str]] = {}
        self._local: set[str] = set()
        """The system datastores of which each host has a copy of its own."""
        self._warn = warn
        self._datastores = Ranking(dict(self._read_datastores(call)))
        self._networks = Ranking(dict(self._read_networks(call)))
        for element in call.iterfind("HOST_POOL/HOST"):
            with self._or_left_out(element):
                self._add_host(element)
        self.ranking = Ranking({k: host.definition.attributes for k, host in self.hosts.items()})

    def needs(self, vm: Vm, different_networks: bool) -> Callable[[str], list[Need]]:
        """What a VM would need on a given host: its system datastore, its NICs, then the rest."""
        stores = self._datastores.best_first(vm.datastore_rank, vm.datastores)
        stores.sort(key=lambda store: store != vm.home)
        networks = [self._networks.best_first(rank, keys) for keys, rank in vm.nics.values()]
        images = [
            Need(f"image datastore {store} is full", amount, [("datastore", store)])
            for store, amount in vm.image_mb.items()
        ]
        apart = vm.id if different_networks else None

        def on(host: str) -> list[Need]:
            nics = [
                Need(f"no network with a lease for NIC {nic}", 1, supplies, apart)
                for nic, keys in zip(vm.nics, networks, strict=True)
                for supplies in [self._reached("network", keys, host)]
            ]
            hardware = self.hosts[host].hardware.needs(vm.hardware)
            return [self._system_disk(vm, stores, host), *nics, *images, *hardware]

        return on

    def _system_disk(self, vm: Vm, stores: list[str], host: str) -> Need:
        reached = self._reached("datastore", stores, host)
        if not reached:
            return Need("no system datastore in the cluster", 0, [])
        if reached[0][1] == vm.home and vm.home not in self._local:
            return Need("", 0, reached[:1])
        supplies = [(*store, host) if store[1] in self._local else store for store in reached]
        return Need(f"no system datastore with {vm.system_mb} MB free", vm.system_mb, supplies)

    def _reached(self, kind: str, keys: list[str], host: str) -> list[Supply]:
        cluster = self.hosts[host].cluster
        return [(kind, key) for key in keys if cluster in self._clusters.get((kind, key), ())]

    def alike(self, vms: list[Vm], hosts: set[str]) -> Iterable[set[str]]:
        """The hosts, in sets on which these VMs have the same needs."""
        if any(
            vm.hardware.devices or vm.hardware.nodes or self._local.intersection(vm.datastores)
            for vm in vms
        ):
            return [{host} for host in sorted(hosts)]
        by_cluster = defaultdict(set)
        for host in sorted(hosts):
            by_cluster[self.hosts[host].cluster].add(host)
        return by_cluster.values()

    def check(self, needs: list[Need]) -> None:
        """Raises ShortageError."""
        self._supplies.choose(needs)

    def take(self, vm: Vm, host: str, needs: list[Need]) -> tuple[str, dict[str, str]]:
        """Count a VM in. Returns its system datastore, and the network of each automatic NIC."""
        chosen = self._supplies.take(needs)
        for need, (kind, key, *on_one_host) in zip(needs, chosen, strict=True):
            if kind == "network":
                self._networks.shift(key, {"USED_LEASES": 1})
            elif kind == "datastore" and not on_one_host and need.amount:
                self._datastores.shift(key, {"USED_MB": need.amount, "FREE_MB": -need.amount})
        # Its load is not measured yet. Without this, FREE_CPU would send every VM to one host.
        cpu, memory = vm.request.resources["vcpu"] * 100, vm.request.resources["memory_mb"] * KIB
        changes = {"CPU_USAGE": cpu, "USED_CPU": cpu, "FREE_CPU": -cpu, "RUNNING_VMS": 1}
        changes |= {"MEM_USAGE": memory, "USED_MEMORY": memory, "FREE_MEMORY": -memory}
        self.ranking.shift(host, changes)
        store, *others = (supply[1] for supply in chosen)
        return store, dict(zip(vm.nics, others, strict=False))

    @contextmanager
    def _or_left_out(self, element: Element) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self._warn(f"{element.tag} {text(element, 'ID')} is left out: {explain(error)}")

    def _read_datastores(self, call: Element) -> Iterator[tuple[str, Json]]:
        for element in call.iterfind("DATASTORE_POOL/DATASTORE"):
            with self._or_left_out(element):
                key = required(element, "ID")
                system = datastores.system_datastore(element, _unheard)
                if system and not system.shared:
                    self._local.add(key)
                else:
                    free_mb = datastores.shared_disk(element, _unheard)[1]
                    self._supplies.free["datastore", key] = _usable(free_mb)
                if system:
                    self._clusters["datastore", key] = system.clusters
                yield key, leaves(element, element.find("TEMPLATE"))

    def _read_networks(self, call: Element) -> Iterator[tuple[str, Json]]:
        for element in call.iterfind("VNET_POOL/VNET"):
            with self._or_left_out(element):
                key = required(element, "ID")
                # An IPv6 range may be larger than `number` reads.
                leases = sum(map(int, ids(element, "AR_POOL/AR/SIZE")))
                self._supplies.free["network", key] = leases - int(
                    number(element, "USED_LEASES", 0)
                )
                self._clusters["network", key] = set(ids(element, "CLUSTERS/ID"))
                yield key, leaves(element, element.find("TEMPLATE"))

    def _add_host(self, element: Element) -> None:
        key, no_disk = required(element, "ID"), datastores.Storage()
        hardware = Hardware(element)
        for supply, amount in hardware.free.items():
            self._supplies.free[supply] = amount
        for store in self._local:
            free_mb = datastores.local_disk(element, store)[1]
            self._supplies.free["datastore", store, key] = _usable(free_mb)
        definition = hosts.host(element, None, no_disk, _unheard)
        usage = hosts.usage(element, no_disk)
        self.hosts[key] = Machine(definition, usage, text(element, "CLUSTER_ID"), hardware)


def _usable(free_mb: Decimal) -> int:
    """The stock driver never gives away a datastore's last MB."""
    return int(free_mb) - 1


def _unheard(warning: str) -> None:
    """An import's warnings are about what the ledger cannot hold, which is no concern here."""
