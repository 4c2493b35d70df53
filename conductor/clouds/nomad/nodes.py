"""A node as a host, and an allocation as an instance on it."""

from collections import Counter
from collections.abc import Mapping

from conductor.clouds.nomad import devices, jobs
from conductor.clouds.nomad.records import Allocation, Lifecycle, Node, Resources
from conductor.clouds.units import KIB, round_down, round_up
from conductor.files.report import Warn, explain
from scheduler_worker.contract import Adoption, Host
from scheduler_worker.contract.fields import Json

_ENDED = ("complete", "failed", "lost")


def host(node: Node, warn: Warn) -> Host:
    has, reserved = node.node_resources, node.reserved_resources
    if has is None:
        raise ValueError(
            "NodeResources: is required; `nomad node status -json` prints it only with a node's ID"
        )
    if node.meta is None:
        warn("has no Meta, so constraints on ${meta.*} will find nothing")
    if node.node_max_allocs:
        warn("NodeMaxAllocs is not honoured")
    inventory: Json = {
        "cpu_mhz": {"total": has.cpu.cpu_shares, "reserved": reserved.cpu.cpu_shares},
        "memory_mb": {"total": has.memory.memory_mb, "reserved": reserved.memory.memory_mb},
        "disk_gb": {
            "total": round_down(has.disk.disk_mb, KIB),
            "reserved": round_up(reserved.disk.disk_mb, KIB),
        },
    }
    if has.cpu.total_cpu_cores:
        kept = min(len(reserved.cpu.reserved_cpu_cores), has.cpu.total_cpu_cores)
        inventory["vcpu"] = {"total": has.cpu.total_cpu_cores, "reserved": kept}
    counts = Counter(
        group.type for group in has.devices for unit in group.instances if unit.healthy
    )
    return Host(
        name=node.name,
        inventory=inventory | counts,
        attributes=_attributes(node, has),
        devices=devices.offered(has.devices, warn),
    )


def _attributes(node: Node, has: Resources) -> Json:
    attributes: Json = {
        "node.unique.id": node.id,
        "node.unique.name": node.name,
        "node.datacenter": node.datacenter,
        "node.class": node.node_class,
        "node.pool": node.node_pool,
        "drivers": _drivers(node),
    }
    if has.devices:
        attributes["devices"] = [f"{d.vendor}/{d.type}/{d.name}" for d in has.devices]
    attributes |= {f"attr.{key}": value for key, value in node.attributes.items()}
    return attributes | {f"meta.{key}": value for key, value in (node.meta or {}).items()}


def _drivers(node: Node) -> list[str]:
    usable = {
        key.removeprefix("driver."): value in ("1", "true")
        for key, value in node.attributes.items()
        if key.startswith("driver.") and key.count(".") == 1
    }
    usable |= {name: driver.detected and driver.healthy for name, driver in node.drivers.items()}
    return sorted(name for name in usable if usable[name])


def cordon(node: Node) -> str | None:
    if node.status != "ready":
        return f"{node.status} in Nomad"
    if node.drain or node.drain_strategy is not None:
        return "draining in Nomad"
    return None if node.scheduling_eligibility == "eligible" else "ineligible in Nomad"


def adoption(allocation: Allocation, hosts: Mapping[str, Host], warn: Warn) -> Adoption | None:
    """`hosts` has each node by its ID. None for an allocation that has ended."""
    if allocation.client_status in _ENDED:
        return None
    if allocation.node_id not in hosts:
        raise ValueError(f"NodeID: import the node {allocation.node_id} in the same command")
    given = allocation.allocated_resources
    if given is None:
        raise ValueError("AllocatedResources: is required; use /v1/node/ID/allocations")
    resources = jobs.peak(
        (given.task_lifecycles.get(name) or Lifecycle(), _taken(task))
        for name, task in given.tasks.items()
    )
    host = hosts[allocation.node_id]
    groups = [group for task in given.tasks.values() for group in task.devices]
    held = devices.held(groups, host)
    if host.devices:
        # One that has become unhealthy is not the host's, and must not be charged to another.
        kinds = Counter(device["kind"] for device in held)
        resources |= {group.type: kinds[group.type] for group in groups}
    return Adoption(
        instance_id=allocation.id,
        host=host.name,
        devices=held,
        project=allocation.namespace or "default",
        resources=resources | {"disk_gb": round_up(given.shared.disk_mb, KIB)},
        **_rules(allocation, warn),
    )


def _taken(task: Resources) -> Counter[str]:
    taken = Counter(device.type for device in task.devices for _ in device.device_ids)
    taken.update(
        cpu_mhz=task.cpu.cpu_shares,
        memory_mb=task.memory.memory_mb,
        vcpu=len(task.cpu.reserved_cores),
    )
    return taken


def _rules(allocation: Allocation, warn: Warn) -> Json:
    if job := allocation.job:
        for group in job.task_groups:
            if group.name == allocation.task_group:
                try:
                    asked = jobs.device_rules(group, warn)
                    hardware = {"hardware": {"devices": asked}} if asked else {}
                    return jobs.rules(job, group, warn) | hardware
                except ValueError as error:
                    warn(f"is adopted without its job's rules: {explain(error)}")
                    return {}
    warn("comes without its Job, so it counts towards no distinct_hosts or distinct_property")
    return {}
