"""OpenStack: a live Placement service, and what Nova knows from saved JSON."""

from conductor.clouds.openstack import compute, instances, providers
from conductor.clouds.openstack.placement import Snapshot
from conductor.clouds.openstack.records import Saved
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report


def add(snapshot: Snapshot | None, entries: list[Entry], fleet: Fleet, report: Report) -> None:
    """Add Placement's providers and consumers, described further by Nova's records."""
    if snapshot is None:
        if entries:
            report.error(
                entries[0].place,
                "OpenStack's capacity is read from Placement; add --placement-url or --cloud",
            )
        return
    saved = Saved.of(entries, report)
    trees = providers.trees(snapshot.providers)
    shared = [tree for tree in trees if tree.is_shared]
    hosts = [tree for tree in trees if not tree.is_shared]

    for tree in shared:
        with report.at(place := f"Placement, provider {tree.name}") as warn:
            fleet.add_pool(place, providers.pool(tree, warn), usage=tree.usage)
    for tree in hosts:
        with report.at(place := f"Placement, provider {tree.name}") as warn:
            if tree.classes:
                host = compute.host(tree, shared, saved, warn)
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

    for uuid in sorted(saved.servers.keys() - snapshot.consumers.keys()):
        report.warn(f"server {uuid}", "has no allocation in Placement, so it is left out")
    for aggregate in saved.aggregates:
        if sum(compute.is_member(tree, aggregate) for tree in hosts) < len(aggregate.hosts):
            report.warn(f"aggregate {aggregate.name}", "lists hosts that match no provider")
