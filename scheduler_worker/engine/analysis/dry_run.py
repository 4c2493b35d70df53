"""A decision with a verdict for every host, claiming nothing."""

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import lent, scores_at
from scheduler_worker.engine.placement.planner import Decision, Planner
from scheduler_worker.engine.rules.weighers import weigh
from scheduler_worker.engine.state.world import World


def dry_run(request: Request, world: World) -> tuple[Decision, list[Json]]:
    """The verdicts are those for the request's first instance."""
    with world.trial():
        decision = Planner(world).plan(request)
    names = world.fleet.hosts.names
    if not decision.demands or not names:
        rule = decision.outcome["reason"]
        return decision, [{"host": n, "fits": False, "rule": rule, "scores": {}} for n in names]

    demand = decision.demands[0]
    with world.trial():
        Attempt(request, world).free_failed_boots(decision.demands)
        with lent(demand, world.fleet):
            verdicts = Verdicts(demand, world)
            scores = weigh(demand, world, verdicts.fits)
            return decision, [
                {
                    "host": names[row],
                    "fits": rule is None,
                    "rule": rule,
                    "scores": {} if rule else scores_at(scores, row),
                }
                for row, rule in enumerate(verdicts.rules())
            ]
