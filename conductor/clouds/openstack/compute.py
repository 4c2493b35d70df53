"""A compute node as a host: its provider tree, with Nova's aggregates and hypervisor record."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from conductor.clouds.openstack import providers, topology
from conductor.clouds.openstack.providers import Tree
from conductor.clouds.openstack.records import Aggregate, Hypervisor, Saved
from conductor.clouds.withholding import Use
from conductor.files.report import Warn
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json

_TENANT_KEY = "filter_tenant_id"
_NOT_HONOURED = re.compile(
    r"trait:.*|instance_type|max_(instances|io_ops)_per_host|.*_weight_multiplier"
    r"|.*_allocation_ratio|hw_.*|os_.*|img_.*"
)


def host(tree: Tree, shared: list[Tree], saved: Saved, warn: Warn) -> Host:
    pools = [pool for pool in shared if pool.serves(tree)]
    for pool in pools:
        for name in sorted(pool.classes.keys() & tree.classes.keys()):
            warn(f"has its own {name}, so new VMs take none from {pool.name}")
    traits = tree.traits.union(*(pool.traits for pool in pools)) - {providers.SHARING_TRAIT}
    attributes: Json = {"traits": sorted(traits)}

    aggregates = [aggregate for aggregate in saved.aggregates if is_member(tree, aggregate)]
    if aggregates:
        attributes["aggregates"] = sorted({aggregate.name for aggregate in aggregates})
    zones = sorted({aggregate.zone for aggregate in aggregates if aggregate.zone})
    if len(zones) > 1:
        raise ValueError(f"is in several availability zones: {', '.join(zones)}")
    if zone := zones[0] if zones else saved.default_zone:
        attributes["zone"] = zone

    projects = set()
    for key, values in _metadata(aggregates).items():
        if key.startswith(_TENANT_KEY):
            projects |= values
            continue
        if _NOT_HONOURED.fullmatch(key):
            warn(f"the aggregate key {key} is kept as an attribute, but has no effect of its own")
        elif len(values) > 1 and any(value[:1].isdigit() for value in values):
            warn(f"the aggregate key {key} has several values, so numeric operators fail on it")
        attributes[f"aggregate.{key}"] = sorted(values) if len(values) > 1 else values.pop()
    if hypervisor := saved.hypervisors.get(tree.name):
        attributes |= _capabilities(hypervisor)
    return Host(
        name=tree.name,
        inventory=providers.inventory(tree, warn),
        attributes=attributes,
        pools=[pool.name for pool in pools],
        projects=sorted(projects),
    )


def with_hardware(plain: Host, tree: Tree, saved: Saved) -> Host:
    """With its very threads and devices, for a cell that chooses them."""
    record = plain.to_json()
    for kind in tree.units.kinds:
        count = sum(device["kind"] == kind for device in tree.units.offered)
        record["inventory"][kind] = {"total": count, "max_unit": plain.inventory[kind].max_unit}
    numa = topology.nodes(_numa(tree, saved), plain.inventory, name_threads=True)
    return Host.model_validate(record | {"numa": numa, "devices": tree.units.offered})


def hardware_use(tree: Tree, saved: Saved) -> Use:
    found = topology.use(_numa(tree, saved))
    found.devices = {device["id"] for held in tree.units.held.values() for device in held}
    return found


def _numa(tree: Tree, saved: Saved) -> list[topology.HostNode]:
    hypervisor = saved.hypervisors.get(tree.name)
    return hypervisor.numa_topology if hypervisor else []


def cordon(tree: Tree, saved: Saved) -> str | None:
    hypervisor = saved.hypervisors.get(tree.name)
    if "COMPUTE_STATUS_DISABLED" in tree.traits or (hypervisor and hypervisor.status != "enabled"):
        return "disabled in Nova"
    return "down in Nova" if hypervisor and hypervisor.state != "up" else None


def is_member(tree: Tree, aggregate: Aggregate) -> bool:
    # Nova lists service hosts, which need not be named as their providers are. It also
    # mirrors each aggregate into Placement under the same UUID.
    return aggregate.uuid in tree.aggregates or tree.name in aggregate.hosts


def _metadata(aggregates: list[Aggregate]) -> dict[str, set[str]]:
    """Pooled over the host's aggregates and split on commas, as Nova's filters read it."""
    pooled: defaultdict[str, set[str]] = defaultdict(set)
    for aggregate in aggregates:
        zone = {"availability_zone": aggregate.zone} if aggregate.zone else {}
        for key, text in (zone | aggregate.metadata).items():
            pooled[key].update(value.strip() for value in text.split(","))
    return dict(sorted(pooled.items()))


def _capabilities(hypervisor: Hypervisor) -> Json:
    known = {
        "hypervisor_hostname": hypervisor.name,
        "hypervisor_type": hypervisor.type,
        "hypervisor_version": hypervisor.version,
        "cpu_info": hypervisor.cpu_info,
    }
    return dict(_flattened("capabilities", known))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}", inner)
    elif isinstance(value, list):
        yield name, [str(item) for item in value]
    elif value not in (None, ""):
        yield name, str(value)
