"""A simulation on imported files, as the record that `conductor simulate` prints and plots."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from conductor.files.import_data import ImportData
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.analysis.simulation import Point, Step, simulate
from scheduler_worker.engine.state.world import World


def with_additions(base: ImportData, more: ImportData) -> ImportData:
    """Where both have a record of one name, the addition replaces it."""
    merged: Json = {"policy": more.policy or base.policy}
    for field in ImportData.model_fields.keys() - merged.keys():
        old, new = getattr(base, field), getattr(more, field)
        # A rehearsal takes the last of two records with one name.
        merged[field] = old | new if isinstance(old, dict) else old + new
    return base.model_copy(update=merged)


def run(steps: Sequence[Step], world: World, on_step: Callable[[int], None]) -> Json:
    found = simulate(steps, world, on_step)
    return {
        "hosts": len(world.fleet.hosts),
        "strategy": world.policy.strategy,
        "placed": found.placed,
        "refused": len(found.refusals),
        "released": found.released,
        "reasons": dict(Counter(each.reason.value for each in found.refusals).most_common()),
        "capacity": _amounts(found.capacity),
        "peak": _amounts(found.peak),
        "out_of_room": found.out_of_room and _point(found.out_of_room),
        "end": _point(found.points[-1]),
        "points": [_point(each) for each in found.points],
        "placements": found.hosts,
        "refusals": [
            {
                "step": step,
                "request_id": request.request_id,
                "instance_ids": request.instance_ids,
                "reason": reason.value,
                "message": message,
            }
            for step, request, reason, message in found.refusals
        ],
        "warnings": [
            text if times == 1 else f"{text} ({times:,} times)"
            for text, times in found.warnings.items()
        ],
    }


def _point(point: Point) -> Json:
    return point._asdict() | {"used": _amounts(point.used)}


def _amounts(milli: Mapping[str, int]) -> Json:
    return {resource: from_milli(amount) for resource, amount in milli.items()}
