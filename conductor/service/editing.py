"""Editing a VM in place."""

import json
from collections.abc import Iterator
from dataclasses import replace

from pydantic import ValidationError

from conductor.service.cell import Cell
from scheduler_worker.contract.errors import InvalidRequestError, describe
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.instances import VmSpec
from scheduler_worker.contract.patches import differences, merge_patch
from scheduler_worker.contract.sizes import spell_share, title
from scheduler_worker.engine.analysis.breaches import broken_groups
from scheduler_worker.engine.analysis.violations import violations_of
from scheduler_worker.engine.placement.editing import edited
from scheduler_worker.engine.state.allocation import (
    PROJECT,
    Allocation,
    footprint,
    is_unexplained,
)
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import LedgerUnavailableError, changes, instances
from scheduler_worker.ledger.plan import edit_plan

_ROUNDS = 10


def edit(cell: Cell, name: str, patch: Json, by: str) -> tuple[Allocation, list[str]]:
    """Apply a merge patch. Returns the VM as it then is, and what stands broken for it."""
    for _ in range(_ROUNDS):
        old = instances.read(cell.ledger, name)
        if is_unexplained(old):
            raise InvalidRequestError(f"{name} is usage and not a VM, so it cannot be edited")
        before = _spec_of(old)
        after = _patched(before, patch)
        fields = differences(before.to_json(), after.to_json())
        change = changes.entry(by, "changed", "instance", [name], fields)
        with cell.world([name], [after]) as world:
            if name not in world.instances or world.instances[name]["revision"] != old["revision"]:
                continue
            new = edited(name, after, world)
            plan = edit_plan(name, new, world.fleet, change)
            world.set(name, new)
            warnings = list(_broken(name, world))
        if not fields:
            return new, warnings
        if all(instances.adopt(cell.ledger, [plan])):
            changes.announce(change)
            return new, warnings
    raise LedgerUnavailableError(f"Instance {name} or its host keeps changing")


def _spec_of(allocation: Allocation) -> VmSpec:
    own: Json = {"project": allocation["project"], "groups": allocation.get("groups", [])}
    own |= {"priority": allocation.get("priority", 0), "preemptible": "preemptible" in allocation}
    return VmSpec.model_validate(json.loads(allocation.get("rules", "{}")) | own)


def _patched(spec: VmSpec, patch: Json) -> VmSpec:
    try:
        return VmSpec.model_validate(merge_patch(spec.to_json(), patch))
    except ValidationError as error:
        raise InvalidRequestError(describe(error.errors())) from None


def _broken(name: str, world: World) -> Iterator[str]:
    vm = world.instances[name]
    project, host = vm["project"], vm["site"]["host"]
    yield from (f"{name} {each.detail}" for each in violations_of(name, world))
    if project not in (world.fleet.properties[host].projects or [project]):
        yield f"host {host} is reserved for other projects than {project}"
    keys = [group_key(project, member["name"]) for member in vm.get("groups", ())]
    its_groups = replace(world, groups={key: world.groups[key] for key in keys})
    yield from map(" ".join, broken_groups(its_groups))
    quota = world.fleet.quotas.get(project, {})
    for resource, limit in sorted(quota.get("limits", {}).items()):
        if resource in footprint(vm)[PROJECT + project] and quota["used"][resource] > limit:
            usage = spell_share(resource, from_milli(quota["used"][resource]), from_milli(limit))
            yield f"project {project} is over its quota: {usage} {title(resource)}"
