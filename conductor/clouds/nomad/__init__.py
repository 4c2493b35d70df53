"""Nomad's JSON: nodes, their allocations, and jobs."""

from typing import Any

from conductor.clouds.nomad import nodes
from conductor.clouds.nomad.records import Allocation, Node
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report


def recognises(data: Any) -> bool:
    return isinstance(data, dict) and not data.keys().isdisjoint(
        ("SchedulingEligibility", "NodeResources", "ClientStatus", "TaskGroups")
    )


def add(entries: list[Entry], fleet: Fleet, report: Report) -> None:
    """Add nodes, and the allocations that name them by ID."""
    allocations = [entry for entry in entries if "ClientStatus" in entry.data]
    names = {}
    for place, data, _ in entries:
        with report.at(place) as warn:
            if "TaskGroups" in data:
                raise ValueError("is a Nomad job, which goes to `conductor place --file`")
            if "ClientStatus" not in data:
                node = Node.model_validate(data)
                fleet.add_host(place, nodes.host(node, warn), cordon=nodes.cordon(node))
                names[node.id] = node.name
                if not allocations:
                    warn("counts as empty; add the output of /v1/node/ID/allocations")
    # A node that was refused would make each of its allocations look like a further fault.
    report.check()
    for place, data, _ in allocations:
        with report.at(place) as warn:
            if instance := nodes.adoption(Allocation.model_validate(data), names, warn):
                fleet.add_instance(place, instance)
