"""A decision with a verdict for every host, claiming nothing."""

from typing import NamedTuple

from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.making_room import Adviser
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import discount_source, scores_at
from scheduler_worker.engine.placement.planner import Decision
from scheduler_worker.engine.rules.registry import weigh
from scheduler_worker.engine.state.world import World


class HostVerdict(NamedTuple):
    host: str
    stopped_by: str | None
    """The text of the rule; None if the host fits."""
    scores: dict[str, float]


def dry_run(request: Request, world: World) -> tuple[Decision, list[HostVerdict]]:
    """The verdicts are those for the request's first instance."""
    with world.trial():
        decision = Adviser(world).plan(request, may_wait=True)
    names = world.fleet.hosts.names
    reason = decision.refusal.reason if decision.refusal else None
    if reason and (reason is Reason.INTERNAL_ERROR or not (decision.demands and names)):
        return decision, [HostVerdict(name, reason.value, {}) for name in names]

    demand = decision.demands[0]
    with world.trial():
        for request_id in decision.passed:
            world.reserve(request_id, None)
        Attempt(request, world).free_failed_boots(decision.demands)
        discount_source(demand, world)
        verdicts = Verdicts(demand, world)
        scores = weigh(demand, world, verdicts.fits) if verdicts.fits.any() else {}
        return decision, [
            HostVerdict(names[row], text, {} if text else scores_at(scores, row))
            for row, text in enumerate(verdicts.texts())
        ]
