"""Taking VMs that already run into the ledger."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

from conductor.files.import_data import Mode
from conductor.service.cell import Cell
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.contract.requests import Spec
from scheduler_worker.engine.placement.adoption import adopted, filler, is_filler, says_the_same
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import LedgerUnavailableError, instances

Verdict = Literal["created", "changed", "unchanged", "kept"]
"""`kept`: the ledger has the VM otherwise, and its own record stands."""
Plan = tuple[Verdict, Allocation | None]
"""With what the instance is to hold: the very record that it has, if nothing is to be written."""

_AT_ONCE = 500
_ROUNDS = 10


def is_under_way(allocation: Allocation) -> bool:
    """Whether it is held or moving, which no export can know better."""
    return "target" in allocation or "expires" in allocation


def plan_adoption(name: str, vm: Adoption, world: World, mode: Mode) -> Plan:
    """An earlier adoption gives way unless it is to merge, and a claim made here only to sync."""
    old, new = world.instances.get(name), adopted(name, vm, world)
    if old is None:
        return "created", new
    if says_the_same(old, new):
        if vm.source and vm.source != old.get("source") and not is_under_way(old):
            return "unchanged", {**old, "source": vm.source}
        return "unchanged", old
    if mode == "sync":
        gives_way = old.get("source") in (None, vm.source)
    else:
        gives_way = mode == "replace" and "claim" not in old["site"]
    if is_under_way(old) or not gives_way:
        return "kept", old
    if "source" in old:
        new.setdefault("source", old["source"])
    return "changed", new


def plan_filler(name: str, owner: str, reported: Mapping[str, float], world: World) -> Plan:
    old = world.instances.get(name)
    if old and not is_filler(old):
        return "kept", old
    new = filler(name, owner, dict(reported), world)
    if (old and old["site"]) == (new and new["site"]):
        return "unchanged", old
    return "changed" if old else "created", new


def adopt(cell: Cell, vms: Mapping[str, Adoption], mode: Mode) -> dict[str, Verdict]:
    return _write(
        cell,
        list(vms),
        lambda names: [vms[name] for name in names],
        lambda name, world: plan_adoption(name, vms[name], world, mode),
    )


def fill(cell: Cell, usage: Mapping[str, Mapping[str, float]], ids: Mapping[str, str]) -> None:
    """Keep charged, by owner, what a source reports and the ledger's VMs do not explain."""
    owners = {ids[owner]: owner for owner in usage}
    _write(
        cell,
        list(owners),
        lambda names: [],
        lambda name, world: plan_filler(name, owners[name], usage[owners[name]], world),
    )


def _write(
    cell: Cell,
    names: list[str],
    specs: Callable[[list[str]], Collection[Spec]],
    plan: Callable[[str, World], Plan],
) -> dict[str, Verdict]:
    """Plan on the mirror and write optimistically, as a worker does."""
    verdicts: dict[str, Verdict] = {}
    for start in range(0, len(names), _AT_ONCE):
        left = names[start : start + _AT_ONCE]
        for _ in range(_ROUNDS):
            writes = {}
            with cell.world(left, specs(left)) as world:
                for name in left:
                    verdicts[name], allocation = plan(name, world)
                    if allocation is not world.instances.get(name):
                        writes[name] = instances.adoption(name, allocation, world)
                        world.set(name, allocation)
            written = instances.adopt(cell.ledger, list(writes.values()))
            left = [name for name, done in zip(writes, written, strict=True) if not done]
            if not left:
                break
        else:
            raise LedgerUnavailableError(f"Instance {left[0]} or its host keeps changing")
    return verdicts
