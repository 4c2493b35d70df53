"""Placement's providers and Nova's nodes, kept in memory and read again only where they change."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from conductor.clouds.openstack import compute, placement, providers, topology
from conductor.clouds.openstack.live.cloud import Cloud, Node
from conductor.clouds.openstack.placement import Provider
from conductor.clouds.openstack.providers import Tree
from conductor.clouds.openstack.records import Aggregate, Saved
from conductor.files.report import Warn
from scheduler_worker.contract import Host

SOURCE = "openstack"
CELL = "nova.cell"
FAILED_BUILDS = "nova.failed_builds"


class Site(NamedTuple):
    """What one consumer holds on a host, and in the pools that go with it."""

    host: str
    resources: Mapping[str, float]
    pools: Mapping[str, str]


class Catalog:
    """The cloud's hosts as one pass saw them. It never changes, so threads may share it."""

    def __init__(
        self,
        found: list[Provider],
        nodes: Mapping[str, Node],
        aggregates: list[Aggregate],
        default_zone: str,
    ) -> None:
        trees = [tree for tree in providers.trees(found) if tree.classes]
        self.pools = [tree for tree in trees if tree.is_shared]
        self.hosts = {tree.name: tree for tree in trees if not tree.is_shared}
        self._trees = {provider.uuid: tree for tree in trees for provider in tree.providers}
        self.nodes = {n: nodes[tree.uuid] for n, tree in self.hosts.items() if tree.uuid in nodes}
        self._aggregates, self._default_zone = aggregates, default_zone

    @cached_property
    def _saved(self) -> Saved:
        names = defaultdict(list)
        for name, node in self.nodes.items():
            names[node.service_host].append(name)
        aggregates = [
            each.model_copy(update={"hosts": {n for host in each.hosts for n in names[host]}})
            for each in self._aggregates
        ]
        hypervisors = {name: node.hypervisor for name, node in self.nodes.items()}
        return Saved(
            aggregates=aggregates, hypervisors=hypervisors, default_zone=self._default_zone
        )

    @cached_property
    def zones(self) -> dict[str, str]:
        """Each host's availability zone."""
        named = {
            name: each.zone for each in self._saved.aggregates if each.zone for name in each.hosts
        }
        return {name: named.get(name, self._default_zone) for name in self.nodes}

    @cached_property
    def zone_names(self) -> set[str]:
        return set(self.zones.values())

    def definition(self, name: str, warn: Warn) -> Host:
        host = compute.host(self.hosts[name], self.pools, self._saved, warn)
        node = self.nodes.get(name)
        ours = {CELL: node.cell, FAILED_BUILDS: node.failed_builds} if node else {}
        # nova-compute picks the threads, and Placement the devices, so the ledger names neither.
        numa = topology.nodes(self.numa(name), host.inventory, name_threads=False)
        # Whether `filter_tenant_id` closes a host depends on Nova's filters, which see to it.
        changes = {"attributes": host.attributes | ours, "projects": [], "numa": numa}
        return Host.model_validate(
            host.to_json() | changes | {"source": SOURCE, "source_id": self.hosts[name].uuid}
        )

    def numa(self, name: str) -> list[topology.HostNode]:
        """A host's NUMA nodes."""
        return self.nodes[name].hypervisor.numa_topology if name in self.nodes else []

    def cordon(self, name: str) -> str | None:
        if name not in self.nodes:
            return "no compute service in Nova"
        return compute.cordon(self.hosts[name], self._saved)

    def sites(
        self, allocations: Mapping[str, placement.Allocation], main: str | None
    ) -> list[Site]:
        """A consumer's allocations by host, with what it takes from pools on `main` if it can be.

        Raises KeyError for a provider that is newer than this catalog.
        """
        held: defaultdict[Tree, Counter[str]] = defaultdict(Counter)
        for uuid, allocation in allocations.items():
            held[self._trees[uuid]].update({k.lower(): v for k, v in allocation.resources.items()})
        hosts = sorted((t for t in held if not t.is_shared), key=lambda t: (t.name != main, t.name))
        shared = [tree for tree in held if tree.is_shared]
        found = []
        for tree in hosts:
            pools = {resource: pool.name for pool in shared for resource in held[pool]}
            found.append(
                Site(tree.name, dict(sum(map(held.__getitem__, shared), held[tree])), pools)
            )
            shared = []
        return found


class Reader:
    """Placement has no bulk read, so this keeps each provider until there is cause to read it."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._known: dict[str, Provider] = {}

    def read(self, doubted: Collection[str]) -> tuple[Catalog, set[str]]:
        """The catalog, and the names of the hosts and pools that were read afresh.

        A provider's generation follows every change but a deleted allocation, so the allocations
        of the `doubted` hosts are read regardless.
        """
        cloud = self._cloud
        listed = placement.listing(cloud.placement)
        names = {provider.uuid: provider.name for provider in listed}

        def tree_name(provider: Provider) -> str:
            return names.get(provider.root_provider_uuid or "", provider.name)

        def current(provider: Provider) -> Provider | None:
            old = self._known.get(provider.uuid)
            with suppress(LookupError):  # deleted since it was listed
                if old is None or (old.generation, old.name) != (
                    provider.generation,
                    provider.name,
                ):
                    return placement.describe(cloud.placement, provider)
                if tree_name(provider) in doubted:
                    return placement.describe(cloud.placement, old, ["allocations"])
                return old
            return None

        with ThreadPoolExecutor(placement.PARALLEL_CALLS) as threads:
            found = [provider for provider in threads.map(current, listed) if provider]
        fresh = {tree_name(each) for each in found if each is not self._known.get(each.uuid)}
        catalog = Catalog(found, cloud.nodes(), cloud.aggregates(), cloud.default_zone)
        self._known = {provider.uuid: provider for provider in found}
        return catalog, fresh
