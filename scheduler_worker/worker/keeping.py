"""What a waiting request keeps: as part of its proposal, as its victims' notices, and as JSON."""

from collections import defaultdict
from collections.abc import Iterator

import msgpack

from scheduler_worker.contract.events import PREEMPTED, PREEMPTION
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.placement.reserving import Keeping
from scheduler_worker.engine.state.allocation import pools_of, resources_of
from scheduler_worker.engine.state.reservations import Reservation
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.commit import Keep, Notice
from scheduler_worker.ledger.plan import make_plan
from scheduler_worker.runtime.ids import event_head
from scheduler_worker.worker.rendering import render_amounts

_SUMMARY = "The room is needed for a request of higher priority"


def keep(
    request: Request, decision: Decision, keeping: Keeping, world: World, at: str, cell: str
) -> Keep:
    victims, claims = keeping.victims, keeping.claims
    ids = [*victims, *request.instance_ids[: len(claims)]]
    # A victim that this batch placed has no revision yet. -1 has the request planned again.
    revisions = [vm.get("revision", -1) for vm in victims.values()]
    revisions += decision.revisions[: len(claims)]
    return Keep(
        reservation=keeping.reservation,
        plan=make_plan(ids, revisions, [*(None for _ in victims), *claims], world.fleet),
        leaving=keeping.leaving,
        passed=keeping.passed,
        notices=list(_notices(keeping, str(request.request_id), world.policy.grace_s, at, cell)),
    )


def render_kept(reservation: Reservation | None, note: str | None) -> Json:
    """As a pending request, or a dry run, shows it."""
    reserved = [
        {
            "instance_id": place["instance_id"],
            "host": place["site"]["host"],
            "resources": render_amounts(resources_of(place["site"])),
            "pools": pools_of(place["site"]),
        }
        for place in (reservation["places"] if reservation else ())
    ]
    victims = [each["instance_id"] for each in reservation["victims"]] if reservation else []
    return {"reserved": reserved, "victims": victims, "note": note or None}


def _notices(keeping: Keeping, by: str, grace_s: float, at: str, cell: str) -> Iterator[Notice]:
    """One for each project on each host, so that none tells a tenant of another's VMs."""
    names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name, vm in sorted(keeping.victims.items()):
        names[vm["project"], vm["site"]["host"]].append(name)
    for (project, host), ids in names.items():
        event = event_head(PREEMPTED, at) | {
            "cell": cell,
            "request_id": None,
            "instance_ids": ids,
            "project": project,
            "cause": PREEMPTION,
            "host": host,
            "by": by,
            "grace_s": grace_s,
            "priorities": {name: keeping.victims[name].get("priority", 0) for name in ids},
            "summary": _SUMMARY,
            "warnings": [],
        }
        yield Notice(event=msgpack.packb(event), instance_ids=ids)
