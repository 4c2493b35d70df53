"""Projects and their groups."""

from conductor.api import views
from conductor.api.shapes import Offset
from conductor.console.fullness import uses
from conductor.console.pages.paging import ROWS, Start, part
from conductor.console.pages.requests import keeping_room, latest_failures
from conductor.service.cell import Cell
from conductor.service.lookups.groups import find_groups
from conductor.service.lookups.instances import find_instances
from conductor.service.lookups.usage import find_usage
from scheduler_worker.contract.fields import INSTANCES, Json, Name, Text
from scheduler_worker.engine.state.allocation import PROJECT, Allocation
from scheduler_worker.ledger import NotFoundError

_BESIDE = 8
_VMS = 200


def projects(cell: Cell, order: Name = INSTANCES, start: Start = 0) -> Json:
    found, more = find_usage(cell, "project", start, ROWS, sort=order)
    used = sorted({resource for each in found for resource in each["used"]})
    return {"projects": list(map(_with_quota, found)), "more": more, "resources": used}


def project(cell: Cell, name: Name) -> Json:
    usage, _ = find_usage(cell, "project", 0, 1, name=name)
    failures = latest_failures(cell.ledger, _BESIDE, project=name)
    groups, more_groups = find_groups(cell, None, ROWS, project=name)
    listed = {"groups": groups, "more_groups": more_groups} | failures
    keeping = keeping_room(cell.ledger, PROJECT + name)
    return {"usage": usage and _with_quota(usage[0]), "keeping": keeping} | listed


def vms(cell: Cell, project: Name, after: Offset = None) -> Json:
    found: dict[str, Allocation] = {}
    cursor = int(after or 0)
    while len(found) < _VMS:
        more, cursor = find_instances(cell.ledger, cursor, _VMS - len(found), project=project)
        found |= more
        if not cursor:
            break
    return {"vms": [views.instance(*each) for each in sorted(found.items())], "more": cursor}


def groups(
    cell: Cell, project: Name | None = None, broken: bool = False, after: Text | None = None
) -> Json:
    found, last = find_groups(cell, after, ROWS, project=project, broken=broken)
    return {"groups": found, "more": last}


def group(cell: Cell, project: Name, name: Name, start: Start = 0) -> Json:
    found, _ = find_groups(cell, None, 1, project=project, name=name)
    if not found:
        raise NotFoundError(f"Project {project} has no group {name}")
    # The most crowded domains first, as it is those that break a rule.
    domains = sorted(found[0]["domains"].items(), key=lambda each: -len(each[1]))
    members = [(domain, vm) for domain, vms in domains for vm in vms]
    paging = part(start, len(members), _VMS)
    shown: dict[str, list[str]] = {}
    for domain, vm in members[paging.span]:
        shown.setdefault(domain, []).append(vm)
    return {"group": found[0], "domains": shown, "paging": paging}


def _with_quota(usage: Json) -> Json:
    used = usage["used"] | {INSTANCES: usage["instances"]}
    limited = {resource: used.get(resource, 0) for resource in usage["capacity"]}
    return usage | {"quota": uses(limited, usage["capacity"])}
