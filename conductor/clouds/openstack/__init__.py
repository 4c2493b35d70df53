"""OpenStack: a live Placement service, and what Nova knows from saved JSON."""

from conductor.clouds.openstack import compute, guests, instances, providers
from conductor.clouds.openstack.placement import Snapshot
from conductor.clouds.openstack.records import Saved
from conductor.clouds.withholding import withhold
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report

_DEFAULT_ZONE = "nova"
_PAGE = 1000
"""The most records in one of Nova's answers, unless the site has changed that."""


def add(
    snapshot: Snapshot | None,
    entries: list[Entry],
    fleet: Fleet,
    report: Report,
    default_zone: str | None = None,
) -> None:
    """Add Placement's providers and consumers, described further by Nova's records."""
    if snapshot is None:
        if entries:
            report.error(
                entries[0].place,
                "OpenStack's capacity is read from Placement; add --placement-url or --cloud",
            )
        return
    saved = Saved.of([*entries, *snapshot.from_nova], report)
    # Placement alone does not say which hosts are in a zone, so it cannot say which are in none.
    saved.default_zone = default_zone or (_DEFAULT_ZONE if entries else "")
    _point_out_gaps(snapshot, saved, report)
    trees = providers.trees(snapshot.providers)
    shared = [tree for tree in trees if tree.is_shared]
    hosts = [tree for tree in trees if not tree.is_shared]

    for tree in shared:
        with report.at(place := f"Placement, provider {tree.name}") as warn:
            fleet.add_pool(place, providers.pool(tree, warn), usage=tree.usage)
    in_use = {}
    for tree in hosts:
        with report.at(place := f"Placement, provider {tree.name}") as warn:
            if tree.classes:
                host = compute.with_hardware(compute.host(tree, shared, saved, warn), tree, saved)
                in_use[host.name] = compute.hardware_use(tree, saved)
                uuid, cordon = tree.uuid, compute.cordon(tree, saved)
                fleet.add_host(place, host, source_id=uuid, cordon=cordon, usage=tree.usage)
            else:
                warn("has no inventory, so it is left out")

    groups = {}
    with report.at("server groups") as warn:
        groups = instances.groups(saved, warn)
    holdings = providers.holdings(trees)
    for uuid, consumer in snapshot.consumers.items():
        with report.at(place := f"Placement, consumer {uuid}") as warn:
            found = instances.adoption(uuid, consumer, holdings[uuid], saved, groups, warn)
            if found:
                fleet.add_instance(place, found)
    withhold(fleet.data, in_use, report)

    for uuid in sorted(saved.servers.keys() - snapshot.consumers.keys()):
        report.warn(f"server {uuid}", "has no allocation in Placement, so it is left out")
    for aggregate in saved.aggregates:
        if sum(compute.is_member(tree, aggregate) for tree in hosts) < len(aggregate.hosts):
            report.warn(f"aggregate {aggregate.name}", "lists hosts that match no provider")


def _point_out_gaps(snapshot: Snapshot, saved: Saved, report: Report) -> None:
    """What the `openstack` command leaves out without a word."""
    if snapshot.nova_fault:
        report.warn("Nova", f"server groups and hypervisors were not read: {snapshot.nova_fault}")
    if len(saved.server_groups) == _PAGE and not snapshot.from_nova:
        report.warn("server groups", f"`openstack` lists only the first {_PAGE}; use --cloud")
    zones = {saved.default_zone, *(aggregate.zone for aggregate in saved.aggregates)}
    for server in saved.servers.values():
        if server.zone and server.zone not in zones:
            report.warn(
                f"server {server.id}",
                f"is pinned to the zone {server.zone}, which has no host, so it cannot move; "
                "add the aggregates, or give --default-zone",
            )
    has_cpu_info = any(hypervisor.cpu_info for hypervisor in saved.hypervisors.values())
    has_nodes = any(hypervisor.numa_topology for hypervisor in saved.hypervisors.values())
    for flavor in {flavor.name: flavor for flavor in saved.flavors.values()}.values():
        specs = flavor.extra_specs or {}
        if not has_cpu_info and any(key.startswith("capabilities:cpu_info") for key in specs):
            report.warn(
                f"flavor {flavor.name}",
                "tests cpu_info, which no hypervisor came with; use --cloud, or add "
                "`openstack --os-compute-api-version 2.87 hypervisor show` for each",
            )
        if not has_nodes and guests.has_nodes(specs):
            report.warn(
                f"flavor {flavor.name}",
                "needs NUMA nodes, which no hypervisor came with, so it fits nowhere; add "
                "each one's numa_topology from Nova's database",
            )
