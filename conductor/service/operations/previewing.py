"""What an operation would do from here on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from conductor.service.hosts import select
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.analysis.load import BALANCED, Load
from scheduler_worker.engine.analysis.operations import plan
from scheduler_worker.engine.analysis.steps import Abort, Loss, Step, Survey, Task
from scheduler_worker.engine.explain.outcome import Move, Refusal
from scheduler_worker.engine.explain.warnings import warnings_about
from scheduler_worker.engine.state.arrays import UNLIMITED
from scheduler_worker.engine.state.world import World
from scheduler_worker.worker.rendering import render_amounts, render_move, render_refusal

_SHOWN = ("reason", "message", "rejected", "closest")
_MOST_NAMED = 5


def preview(task: Task, world: World) -> Json:
    items = list(plan(task, world))
    steps = [each for each in items if isinstance(each, Step)]
    moves = [move for step in steps for move in step.moves]
    losses = [each for each in items if isinstance(each, Loss)]
    gone = {each.instance_id for each in losses}
    copied = sum((Counter(m.copies) for m in moves if m.instance_id not in gone), Counter[str]())
    emptied = task.hosts if task.spec.empties else ()
    surveys = [each for each in items if isinstance(each, Survey)]
    return {
        "hosts": _statuses(task, world) if emptied else [],
        "steps": [list(map(render_move, step.moves)) for step in steps if step.moves],
        "why": [step.why for step in steps if step.moves],
        **({"load": _load(surveys[0], moves)} if surveys else {}),
        "blocked": [_blocked(s.instance_ids, s.refusal, emptied) for s in steps if s.refusal],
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
        "warnings": [*_warnings(task, world), *(note for each in surveys for note in each.notes)],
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


def _load(survey: Survey, moves: Sequence[Move]) -> Json:
    before, after = survey.before, survey.after
    touched = {host for move in moves for host in (move.source, move.destination)}
    return {
        "before": _spread(before),
        "after": _spread(after),
        "emptied": sorted(before.names[row] for row in before.rows[before.in_use & ~after.in_use]),
        "hosts": [
            {"host": host, "before": _shares(before, column), "after": _shares(after, column)}
            for column, row in enumerate(before.rows.tolist())
            if (host := before.names[row]) in touched
        ],
    }


def _spread(load: Load) -> Json:
    used = {}
    for line, resource in enumerate(BALANCED):
        if len(shares := load.shares[line, load.per_unit[line] > 0]):
            figures = {"least": shares.min(), "mean": shares.mean(), "most": shares.max()}
            figures["deviation"] = shares.std()
            used[resource] = {name: _percent(each) for name, each in figures.items()}
    return {"hosts": len(load.rows), "hosts_in_use": int(load.in_use.sum()), "used": used}


def _shares(load: Load, column: int) -> Json:
    lines = zip(BALANCED, load.shares[:, column], load.per_unit[:, column], strict=True)
    return {resource: _percent(share) for resource, share, has_any in lines if has_any}


def _percent(share: float) -> float:
    return round(100 * float(share), 2)


def _blocked(instance_ids: list[str], refusal: Refusal, hosts: Collection[str]) -> Json:
    rendered = render_refusal(refusal)
    # To uncordon a host that is being emptied is no remedy.
    remedies = [r for r in rendered["remedies"] if r["change"].get("uncordon") not in hosts]
    shown = {key: rendered[key] for key in _SHOWN}
    return {"instance_ids": instance_ids, **shown, "remedies": remedies}


def _warnings(task: Task, world: World) -> Iterator[str]:
    spec, fleet = task.spec, world.fleet
    yield from warnings_about([*spec.where, *spec.require, *spec.prefer], fleet)
    # A drain says so of each VM, as the reason that it is blocked.
    is_bound = spec.require and task.hosts and not spec.empties
    if is_bound and set(task.hosts).isdisjoint(select(fleet, spec.require)):
        yield f"No VM can move: none of these hosts has {' and '.join(map(str, spec.require))}"
    if absent := task.skipped - world.instances.keys():
        yield f"To be skipped, but not on these hosts: {_some(absent)}"
    if spec.kind == "evacuation":
        beats, rows = fleet.hosts.fresh_until, fleet.hosts.rows
        if alive := [host for host in task.hosts if fleet.now <= beats[rows[host]] < UNLIMITED]:
            yield f"Not silent yet: {_some(alive)}. A VM that still runs there would run twice"


def _some(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
