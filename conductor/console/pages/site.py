"""What operators have set going or laid down: operations, site rules and the policy."""

from operator import itemgetter

from conductor.api import views
from conductor.console.pages.paging import ROWS, Start, part
from conductor.service import governing
from conductor.service.cell import Cell
from conductor.service.lookups.instances import find_instances
from conductor.service.operations.control import Control
from scheduler_worker.contract.fields import INSTANCES, Json, Name
from scheduler_worker.contract.operations import Operation
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.ledger import NotFoundError, presence, site
from scheduler_worker.ledger import operations as stored
from scheduler_worker.ledger.policy import record_of

_MOST_MOVES = 1000


def operations(cell: Cell, start: Start = 0) -> Json:
    found = sorted(stored.every(cell.ledger), key=lambda each: each.state == "running")[::-1]
    paging = part(start, len(found))
    moving, _ = find_instances(cell.ledger, 0, _MOST_MOVES, state="moving")
    moves = sorted((views.instance(*each) for each in moving.items()), key=itemgetter("since"))
    shown = with_progress(cell, found[paging.span])
    return {"operations": shown, "paging": paging, "moves": moves[:ROWS]}


def operation(cell: Cell, name: Name) -> Json:
    if not (found := stored.find(cell.ledger, name)):
        raise NotFoundError(f"There is no operation {name}")
    return {"operation": with_progress(cell, [found])[0]}


def plan(control: Control, name: Name) -> Json:
    found = control.plan_of(name)
    steps = zip(found["steps"], found["why"], strict=True)
    moves = [move | {"why": why} for step, why in steps for move in step]
    return {"plan": found, "moves": moves}


def with_progress(cell: Cell, found: list[Operation]) -> list[Json]:
    """`to_go` is the VMs that each has still to come to. A rebalance cannot tell beforehand."""
    with cell.world() as world:

        def to_go(each: Operation) -> int:
            if each.ended or each.all_requested or each.kind == "rebalance":
                return 0
            there = sum(world.fleet.hosts.used(host, INSTANCES) for host in each.hosts) // ONE
            known = len(each.moves) + len(each.blocked) + len(each.spec.get("skip", ()))
            return max(0, there - known)

        return [dict(each) | {"to_go": to_go(each)} for each in found]


def rules(cell: Cell) -> Json:
    records = site.read(cell.ledger)
    policy = site.policy_in(records)
    return {
        "rules": list(map(governing.view, site.rules_in(records))),
        "policy": (policy or record_of(cell.settings)).model_dump(),
        "stored": bool(policy),
        "violations": presence.findings(cell.ledger).get("rule"),
    }
