"""One request tried against the world: what its action claims, and why it fails if it does."""

from collections.abc import Sequence

from scheduler_worker.contract.events import Reason, failure
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain import remedies
from scheduler_worker.engine.explain.refusal import REASONS, hosts_refusal, quota_refusal
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import Choice, lent
from scheduler_worker.engine.placement.search import Found, search
from scheduler_worker.engine.rules.demand import TRIED, Demand, stored_rules
from scheduler_worker.engine.rules.quota import Excess, over_quota
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.world import World


class Attempt:
    def __init__(self, request: Request, world: World) -> None:
        self._request, self._world = request, world
        self._freed: dict[str, Allocation] = {}

    def run(self, demands: Sequence[Demand], budget: Budget | None = None) -> Found:
        """Leaves the claims in the world if every demand got one, and nothing otherwise."""
        if over_quota(demands, self._world) or self._out_of_attempts(demands):
            return Found([])
        return self._search(demands, budget)

    def refusal(self, demands: Sequence[Demand], found: Found) -> Json:
        """Why `run` failed: the first reason that applies to the whole request."""
        if self._request.action != "retry":
            return self._refusal(demands, found)
        tried = list(dict.fromkeys(host for demand in demands for host in _tried(demand)))
        refusal = failure(Reason.ATTEMPTS_EXHAUSTED, "The VM failed to boot on too many hosts")
        if not self._out_of_attempts(demands):
            refusal = self._refusal(demands, found)
        if refusal["reason"] == Reason.NEVER_FITS:
            summary = "The VM failed to boot on every host that would do"
            refusal |= {"reason": Reason.ATTEMPTS_EXHAUSTED.value, "summary": summary}
        message = f"{refusal['message']}; hosts tried: {', '.join(tried)}"
        # Nothing is held after a failed retry, so no change could make the same request fit.
        return refusal | {"message": message, "tried": tried, "remedies": []}

    def free_failed_boots(self, demands: Sequence[Demand]) -> None:
        if self._request.action == "retry":
            for demand in demands:
                self._freed[demand.instance_id] = self._world.instances[demand.instance_id]
                self._world.set(demand.instance_id, None)

    def _search(self, demands: Sequence[Demand], budget: Budget | None = None) -> Found:
        mark = self._world.mark()
        self.free_failed_boots(demands)
        found = search(demands, self._world, self._take, budget)
        if len(found.choices) < len(demands):
            self._world.undo_to(mark)
        return found

    def _take(self, demand: Demand, choice: Choice) -> None:
        request, world, site = self._request, self._world, choice.site
        if request.request_id:
            site["claim"] = request.request_id
        if demand.keeps:
            world.set(demand.instance_id, {**world.instances[demand.instance_id], "target": site})
            return
        allocation = Allocation(project=demand.project, site=site)
        if demand.groups:
            allocation["groups"] = list(demand.groups)
        if request.hold_s is not None:
            allocation["expires"] = world.fleet.now + round(request.hold_s * 1000)
        old = self._freed.get(demand.instance_id)
        if old:
            allocation["tried"] = _tried(demand)
        if rules := old.get("rules") if old else stored_rules(request):
            allocation["rules"] = rules
        world.set(demand.instance_id, allocation)

    def _out_of_attempts(self, demands: Sequence[Demand]) -> bool:
        most = self._world.policy.max_attempts
        return self._request.action == "retry" and any(len(_tried(d)) >= most for d in demands)

    def _refusal(self, demands: Sequence[Demand], found: Found) -> Json:
        excesses = over_quota(demands, self._world)
        # `never_fits` outranks the quota, and whatever stopped an earlier instance.
        if (excesses or len(demands) > 1) and (hopeless := self._hopeless(demands)):
            return self._no_host(demands, hopeless, Found([]))
        if excesses:
            refusal = quota_refusal(demands[0].project, excesses, self._world)
            return refusal | {"remedies": self._raised_quota(demands, excesses)}
        return self._no_host(demands, demands[len(found.choices)], found)

    def _no_host(self, demands: Sequence[Demand], stuck: Demand, found: Found) -> Json:
        """Why no host fits `stuck` once the instances before it have what was found for them."""
        world = self._world
        with world.trial():
            self.free_failed_boots(demands)
            for demand, choice in zip(demands, found.choices, strict=False):
                self._take(demand, choice)
            with lent(stuck, world.fleet):
                verdicts = Verdicts(stuck, world)
                refusal = hosts_refusal(stuck, world, verdicts)
                ideas = remedies.ideas(demands, stuck, world.fleet, verdicts)
        if placed := len(found.choices):
            fitted = f"Only {placed} of {len(demands)} instances fit. "
            refusal |= {key: fitted + refusal[key] for key in ("summary", "message")}
            ideas.insert(0, remedies.fewer_instances(demands, placed))
        if found.exhausted:
            summary = "The search for hosts that keep all the rules together reached its bound"
            refusal |= {"reason": Reason.SEARCH_EXHAUSTED.value, "summary": summary}
            refusal["message"] = f"{summary}. {refusal['message']}"
        return refusal | {"remedies": remedies.verified(ideas, world.fleet, self._fits)}

    def _hopeless(self, demands: Sequence[Demand]) -> Demand | None:
        """The first demand that no host would suit even if empty and ready."""
        for demand in demands[:1] if self._request.action == "place" else demands:
            verdicts = Verdicts(demand, self._world)
            if not verdicts.fits.any() and REASONS[verdicts.furthest] == Reason.NEVER_FITS:
                return demand
        return None

    def _fits(self, demands: Sequence[Demand], budget: Budget) -> bool:
        with self._world.trial():
            return len(self.run(demands, budget).choices) == len(demands)

    def _raised_quota(self, demands: Sequence[Demand], excesses: Sequence[Excess]) -> list[Json]:
        with self._world.trial():
            if len(self._search(demands).choices) < len(demands):
                return []
        limits = {each.resource: from_milli(each.used + each.needed) for each in excesses}
        figures = " and ".join(f"{resource} {limit}" for resource, limit in limits.items())
        return [{"text": f"fits with a quota of {figures}", "change": {"quota": limits}}]


def _tried(demand: Demand) -> list[str]:
    return [host for host, rule in demand.avoid.items() if rule == TRIED]
