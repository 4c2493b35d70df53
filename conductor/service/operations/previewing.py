"""What an operation would do from here on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from conductor.service.cell import View
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import OperationSpec
from scheduler_worker.engine.analysis.operations import plan
from scheduler_worker.engine.analysis.steps import Abort, Loss, Move, Step, Task
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.rules.demand import POOLS
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.allocation import sites
from scheduler_worker.engine.state.arrays import UNLIMITED
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import Ledger, instances
from scheduler_worker.worker.rendering import render_amounts, render_refusal

_SHOWN = ("reason", "message", "rejected", "closest")
_MOST_NAMED = 5


@contextmanager
def looking(
    ledger: Ledger,
    view: View,
    spec: OperationSpec,
    hosts: Sequence[str],
    aborted: Mapping[str, Sequence[str]],
) -> Iterator[tuple[Task, World]]:
    """What a planner needs, as it is now. Hosts that have been removed are left out."""
    residents = instances.residents(ledger, hosts)
    with view.world(residents) as world:
        affine = [
            g for g in world.groups.values() if g.rule and POLICIES[g.rule.policy].binds_members
        ]
        related = set(residents).union(*(group.members for group in affine))
    with view.world(related) as world:
        known = dict.fromkeys(host for host in hosts if host in world.fleet.hosts.rows)
        held = [(name, world.instances[name]) for name in residents if name in world.instances]
        still = [name for name, vm in held if any(site["host"] in known for site in sites(vm))]
        yield Task(spec, known, still, aborted), world


def preview(task: Task, world: World) -> Json:
    items = list(plan(task, world))
    steps = [each for each in items if isinstance(each, Step)]
    moves = [move for step in steps for move in step.moves]
    losses = [each for each in items if isinstance(each, Loss)]
    gone = {each.instance_id for each in losses}
    copied = sum((Counter(m.copies) for m in moves if m.instance_id not in gone), Counter[str]())
    return {
        "hosts": _statuses(task, world),
        "steps": [list(map(_move, step.moves)) for step in steps if step.moves],
        "blocked": [_blocked(s.instance_ids, s.refusal, task.hosts) for s in steps if s.refusal],
        "skipped": sorted(task.skipped.intersection(task.residents)),
        "cancelled": [
            {"instance_id": each.instance_id, "to": each.destination, "claim": each.claim}
            for each in items
            if isinstance(each, Abort)
        ],
        "lost": [
            {"instance_id": name, "host": host, "resources": render_amounts(amounts)}
            for name, host, amounts in losses
        ],
        "totals": {
            "moves": len(moves),
            "copies": render_amounts(copied),
            "blocked": sum(len(step.instance_ids) for step in steps if step.refusal),
        },
        "warnings": list(_warnings(task, world)),
    }


def _statuses(task: Task, world: World) -> list[Json]:
    found: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for name in task.residents:
        allocation = world.instances[name]
        host, target = allocation["site"]["host"], allocation.get("target")
        if target:
            found[target["host"], "arriving"].append(name)
        if not target or target["host"] != host:
            found[host, "leaving" if target else "staying"].append(name)
    statuses = []
    for host in task.hosts:
        vms = {state: found[host, state] for state in ("staying", "leaving", "arriving")}
        statuses.append({"host": host, "empty": not any(vms.values()), **vms})
    return statuses


def _move(move: Move) -> Json:
    ends = {"from": move.source, "to": move.destination}
    return {"instance_id": move.instance_id, **ends, "copies": render_amounts(move.copies)}


def _blocked(instance_ids: list[str], refusal: Refusal, hosts: Collection[str]) -> Json:
    rendered = render_refusal(refusal)
    # To uncordon a host that is being emptied is no remedy.
    remedies = [r for r in rendered["remedies"] if r["change"].get("uncordon") not in hosts]
    shown = {key: rendered[key] for key in _SHOWN}
    return {"instance_ids": instance_ids, **shown, "remedies": remedies}


def _warnings(task: Task, world: World) -> Iterator[str]:
    spec, fleet = task.spec, world.fleet
    tested = [test.attribute for rule in (*spec.require, *spec.prefer) for test in rule.tests()]
    named = {str(name) for name in (*tested, *spec.keep)} - {POOLS}
    if unknown := [name for name in named if not fleet.has_attribute(name)]:
        yield f"No host has the attribute {_some(unknown)}"
    if absent := task.skipped - world.instances.keys():
        yield f"To be skipped, but not on these hosts: {_some(absent)}"
    if spec.kind == "evacuation":
        beats, rows = fleet.hosts.fresh_until, fleet.hosts.rows
        if alive := [host for host in task.hosts if fleet.now <= beats[rows[host]] < UNLIMITED]:
            yield f"Not silent yet: {_some(alive)}. A VM that still runs there would run twice"


def _some(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
