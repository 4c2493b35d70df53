"""Nomad's JSON: nodes, their allocations, and jobs."""

from collections import defaultdict
from typing import Any

from conductor.clouds.nomad import nodes
from conductor.clouds.nomad.records import Allocation, Node
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report

_MAY_RUN = ("pending", "running", "unknown")


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(
        ("SchedulingEligibility", "NodeResources", "ClientStatus", "TaskGroups")
    )


def add(entries: list[Entry], fleet: Fleet, report: Report) -> None:
    """Add nodes, and the allocations that name them by ID."""
    found: list[tuple[str, Node]] = []
    allocations: list[tuple[str, Allocation]] = []
    for place, data, _ in entries:
        with report.at(place):
            if "TaskGroups" in data:
                raise ValueError("is a Nomad job, which goes to `conductor place --file`")
            if "ClientStatus" in data:
                allocations.append((place, Allocation.model_validate(data)))
            else:
                found.append((place, Node.model_validate(data)))

    names = _host_names([node for _, node in found], [each for _, each in allocations])
    hosts = {}
    for place, node in found:
        with report.at(place) as warn:
            if node.id not in names:
                warn(f"is down, and another node is named {node.name}, so it is left out")
                continue
            if names[node.id] != node.name:
                warn(f"is named {names[node.id]}, since another node is also named {node.name}")
            host = nodes.host(node, warn).model_copy(update={"name": names[node.id]})
            hosts[node.id] = host
            fleet.add_host(place, host, source_id=node.id, cordon=nodes.cordon(node))
            if not allocations:
                warn("counts as empty; add the output of /v1/node/ID/allocations")
    # A node that was refused would make each of its allocations look like a further fault.
    report.check()
    for place, allocation in allocations:
        with report.at(place) as warn:
            if instance := nodes.adoption(allocation, hosts, warn):
                fleet.add_instance(place, instance)
            else:
                fleet.add_ended(allocation.id)


def _host_names(found: list[Node], allocations: list[Allocation]) -> dict[str, str]:
    """By node ID. Names repeat in Nomad: a reinstalled client leaves its old self behind, down."""
    busy = {each.node_id for each in allocations if each.client_status in _MAY_RUN}
    namesakes: defaultdict[str, dict[str, Node]] = defaultdict(dict)
    for node in found:
        namesakes[node.name][node.id] = node
    names: dict[str, str] = {}
    for name, by_id in namesakes.items():
        ids = [key for key, node in by_id.items() if node.status != "down" or key in busy]
        ids = ids or list(by_id)
        names |= {key: f"{name}-{key}" if len(ids) > 1 else name for key in ids}
    return names
