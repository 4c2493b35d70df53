"""From what a waiting request is to keep, to that part of its proposal and its notices."""

from collections import defaultdict
from collections.abc import Iterator

import msgpack

from scheduler_worker.contract.events import PREEMPTED, PREEMPTION
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.placement.reserving import Keeping
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.commit import Keep, Notice
from scheduler_worker.ledger.plan import make_plan
from scheduler_worker.runtime.ids import event_head

_SUMMARY = "The room is needed for a request of higher priority"


def keep(
    request: Request, decision: Decision, keeping: Keeping, world: World, at: str, cell: str
) -> Keep:
    victims, claims = keeping.victims, keeping.claims
    ids = [*victims, *request.instance_ids[: len(claims)]]
    revisions = [*(vm["revision"] for vm in victims.values()), *decision.revisions[: len(claims)]]
    grace_s = min(world.policy.grace_s, request.wait_s)
    return Keep(
        reservation=keeping.reservation,
        plan=make_plan(ids, revisions, [*(None for _ in victims), *claims], world.fleet),
        leaving=keeping.leaving,
        passed=keeping.passed,
        notices=list(_notices(keeping, str(request.request_id), grace_s, at, cell)),
    )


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
