"""Dry runs and capacity counts, in the form that the API and the command line both give."""

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.capacity import capacity
from scheduler_worker.engine.analysis.dry_run import dry_run
from scheduler_worker.engine.state.world import World
from scheduler_worker.worker.keeping import render_kept
from scheduler_worker.worker.rendering import render_choice, render_event


def plan(request: Request, world: World) -> Json:
    decision, verdicts = dry_run(request, world)
    keeping = decision.keeping
    return {
        **(render_kept(keeping.reservation, keeping.note) if keeping else {}),
        "outcome": render_event(
            decision, request.request_id, request.instance_ids, action=request.action
        ),
        "choices": [render_choice(choice) for choice in decision.choices],
        "hosts": [
            {"host": host, "fits": rule is None, "rule": rule, "scores": scores}
            for host, rule, scores in verdicts
        ],
    }


def count(request: Request, world: World, by: str | None = None) -> Json:
    total, by_value, warnings = capacity(request, world, by)
    answer = total._asdict() | {"warnings": warnings}
    if by:
        values = sorted(by_value, key=lambda value: (value is None, value))
        answer["by"] = [{"value": value, **by_value[value]._asdict()} for value in values]
    return answer
