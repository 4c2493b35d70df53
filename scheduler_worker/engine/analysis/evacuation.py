"""Where the VMs of some hosts would go: for a drain, or if the hosts were lost."""

from collections.abc import Collection, Generator
from typing import NamedTuple

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.allocation import Allocation, is_unexplained, resources_of, sites
from scheduler_worker.engine.state.world import World

_A_MOVE = Request(instance_ids=["any"], action="move")
"""Copying a record is many times quicker than making one."""


class Move(NamedTuple):
    instance_id: str
    source: str
    destination: str


class Step(NamedTuple):
    """One `move` request: where it leads or, if it is blocked, why."""

    instance_ids: list[str]
    moves: list[Move]
    refusal: Refusal | None


def evacuate(
    hosts: Collection[str], residents: Collection[str], world: World, *, together: bool
) -> Generator[Step, None, None]:
    """Plan the moves so that each counts those before it. It changes nothing.

    The world must hold the residents, their groups, and the other members of their affinity
    groups. With `together`, those other members move too if that is the only way.
    """
    with world.trial():
        world.set_cordoned(hosts, True)
        for ids in _moving_units(residents, world):
            if not all(world.instances[name]["site"]["host"] in hosts for name in ids):
                continue
            step = _move(ids, world)
            if step.refusal and together and len(whole := bound_together(ids, world)) > len(ids):
                larger = _move(whole, world)
                step = step if larger.refusal else larger
            yield step


def _move(ids: list[str], world: World) -> Step:
    request = _A_MOVE.model_copy(update={"instance_ids": ids})
    try:
        wanted = demands(request, world)
    except InvalidRequestError as error:
        return Step(ids, [], Refusal(Reason.INVALID_REQUEST, str(error)))
    attempt = Attempt(request, world)
    found = attempt.run(wanted)
    if len(found.choices) < len(ids):
        return Step(ids, [], attempt.refusal(wanted, found))
    moves = []
    for name, choice in zip(ids, found.choices, strict=True):
        moving = world.instances[name]
        moves.append(Move(name, moving["site"]["host"], choice.site["host"]))
        # As if confirmed, which frees its old domains for the moves that follow.
        arrived: Allocation = {**moving, "site": choice.site}
        del arrived["target"]
        world.set(name, arrived)
    return Step(ids, moves, None)


def _moving_units(residents: Collection[str], world: World) -> list[list[str]]:
    """The residents that are free to move, those of one affinity group together, largest first."""
    left = {
        name
        for name in residents
        if name in world.instances
        and len(sites(world.instances[name])) == 1
        and not is_unexplained(world.instances[name])
    }

    def largest_first(name: str) -> tuple[int, int, str]:
        resources = resources_of(world.instances[name]["site"])
        return -resources.get("memory_mb", 0), -sum(resources.values()), name

    units = []
    for name in sorted(left, key=largest_first):
        if name in left:
            unit = [other for other in bound_together([name], world) if other in left]
            left.difference_update(unit)
            units.append(sorted(unit, key=largest_first))
    return units


def bound_together(ids: list[str], world: World) -> list[str]:
    """These instances and all that affinity binds to them, but for any that is moving."""
    found, seen = list(ids), set()
    for name in found:
        allocation = world.instances[name]
        for member in allocation.get("groups", ()):
            group = world.group(allocation["project"], member["name"])
            if POLICIES[member["policy"]].binds_members and group not in seen:
                seen.add(group)
                others = group.members.keys() - found
                found += sorted(
                    other
                    for other in others
                    if other in world.instances and "target" not in world.instances[other]
                )
    return found
