"""A dry run, in the form that the API and the command line both give."""

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.dry_run import dry_run
from scheduler_worker.engine.state.world import World
from scheduler_worker.worker.outcomes import event_for


def plan(request: Request, world: World) -> Json:
    decision, hosts = dry_run(request, world)
    return {
        "outcome": event_for(decision, request.request_id, request.instance_ids),
        "choices": [choice.why for choice in decision.choices],
        "hosts": hosts,
    }
