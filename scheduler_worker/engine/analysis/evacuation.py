"""Where the VMs of some hosts would go: for a drain, or if the hosts were lost."""

from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.adoption import FILLER
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.rules.demand import demands
from scheduler_worker.engine.state.allocation import Allocation, resources_of, sites
from scheduler_worker.engine.state.world import World, group_key


class Step(NamedTuple):
    """One `move` request: where it leads or, if it is blocked, why."""

    instance_ids: list[str]
    moves: list[Json]
    refusal: Json | None


def evacuate(
    hosts: Collection[str], residents: Collection[str], world: World, *, together: bool
) -> Generator[Step, None, None]:
    """Plan the moves so that each counts those before it. It changes nothing.

    The world must hold the residents, their groups, and the other members of their affinity
    groups. With `together`, those other members move too if that is the only way.
    """
    with world.trial(), _cordoned(hosts, world):
        for ids in _parties(residents, world):
            if not all(world.instances[name]["site"]["host"] in hosts for name in ids):
                continue
            step = _move(ids, world)
            if step.refusal and together and len(whole := _affine(ids, world)) > len(ids):
                larger = _move(whole, world)
                step = step if larger.refusal else larger
            yield step


def _move(ids: list[str], world: World) -> Step:
    request = Request.model_construct(instance_ids=ids, action="move")
    wanted = demands(request, world, {})
    attempt = Attempt(request, world)
    found = attempt.run(wanted)
    if len(found.choices) < len(ids):
        return Step(ids, [], attempt.refusal(wanted, found))
    moves = []
    for name, choice in zip(ids, found.choices, strict=True):
        moving = world.instances[name]
        moves.append(
            {"instance_id": name, "from": moving["site"]["host"], "to": choice.site["host"]}
        )
        # As if confirmed, which frees its old domains for the moves that follow.
        arrived: Allocation = {**moving, "site": choice.site}
        del arrived["target"]
        world.set(name, arrived)
    return Step(ids, moves, None)


def _parties(residents: Collection[str], world: World) -> list[list[str]]:
    """The residents that are free to move, those of one affinity group together, largest first."""
    left = {
        name
        for name in residents
        if name in world.instances
        and len(sites(world.instances[name])) == 1
        and not name.startswith(FILLER)
    }

    def bulk(name: str) -> tuple[int, int, str]:
        resources = resources_of(world.instances[name]["site"])
        return -resources.get("memory_mb", 0), -sum(resources.values()), name

    parties = []
    for name in sorted(left, key=bulk):
        if name in left:
            party = [other for other in _affine([name], world) if other in left]
            left.difference_update(party)
            parties.append(sorted(party, key=bulk))
    return parties


def _affine(ids: list[str], world: World) -> list[str]:
    """These instances and all that affinity binds to them, but for any that is moving."""
    found, seen = list(ids), set()
    for name in found:
        allocation = world.instances[name]
        for member in allocation.get("groups", ()):
            key = group_key(allocation["project"], member["name"])
            if member["policy"] == "affinity" and key not in seen:
                seen.add(key)
                others = set().union(*world.groups[key].domains.values()) - set(found)
                found += sorted(
                    other
                    for other in others
                    if other in world.instances and "target" not in world.instances[other]
                )
    return found


@contextmanager
def _cordoned(hosts: Collection[str], world: World) -> Iterator[None]:
    fleet = world.fleet
    before = fleet.hosts.cordoned.copy()
    fleet.hosts.cordoned[[fleet.hosts.rows[host] for host in hosts]] = True
    fleet.tick(fleet.now)
    try:
        yield
    finally:
        fleet.hosts.cordoned[:] = before
        fleet.tick(fleet.now)
