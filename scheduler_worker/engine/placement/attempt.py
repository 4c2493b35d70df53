"""One request tried against the world: what its action claims, and why it fails if it does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain import remedies
from scheduler_worker.engine.explain.outcome import Refusal, Remedy
from scheduler_worker.engine.explain.refusal import REASONS, hosts_refusal, quota_refusal
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import Choice, discount_source
from scheduler_worker.engine.placement.demands import (
    changes_rules,
    hosts_tried,
    replaced_rules,
    stored_rules,
)
from scheduler_worker.engine.placement.search import Found, search
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.engine.rules.quota import over_quota
from scheduler_worker.engine.state.allocation import Allocation, set_priority
from scheduler_worker.engine.state.world import World

_MOST_REMEDIES_TRIED = 8


class Attempt:
    def __init__(self, request: Request, world: World) -> None:
        self._request, self._world = request, world
        self._rules = stored_rules(request)
        self._budget: Budget | None = None
        self._fault: PluginError | None = None
        self._failed_boots: dict[str, Allocation] = {}
        if request.action == "retry":
            self._failed_boots = {name: world.instances[name] for name in request.instance_ids}

    def run(self, demands: Sequence[Demand]) -> Found:
        """Leaves the claims in the world if every demand got one, and nothing otherwise."""
        if not self.is_allowed(demands):
            return Found([])
        mark = self._world.mark()
        try:
            return self._search(demands)
        except PluginError as fault:
            self._world.undo_to(mark)
            self._fault = fault
            return Found([])

    def is_allowed(self, demands: Sequence[Demand]) -> bool:
        """Whether it could be placed, given room."""
        return not (over_quota(demands, self._world) or self._out_of_attempts())

    def refusal(self, demands: Sequence[Demand], found: Found) -> Refusal:
        """Why `run` failed: the first reason that applies to the whole request."""
        if not self._failed_boots:
            return self._refusal(demands, found)
        tried = list(dict.fromkeys(chain(*map(hosts_tried, self._failed_boots.values()))))
        refusal = Refusal(Reason.ATTEMPTS_EXHAUSTED, "The VM failed to boot on too many hosts")
        if not self._out_of_attempts():
            refusal = self._refusal(demands, found)
        details = f"{refusal.message}; hosts tried: {', '.join(tried)}"
        if refusal.reason == Reason.NEVER_FITS:
            summary = "The VM failed to boot on every host that would do"
            refusal = replace(refusal, reason=Reason.ATTEMPTS_EXHAUSTED, summary=summary)
        # Nothing is held after a failed retry, so no change could make the same request fit.
        return replace(refusal, details=details, tried=tried, remedies=())

    def free_failed_boots(self, demands: Sequence[Demand]) -> None:
        for demand in demands if self._failed_boots else ():
            self._world.set(demand.instance_id, None)

    def _search(self, demands: Sequence[Demand]) -> Found:
        mark = self._world.mark()
        self.free_failed_boots(demands)
        found = search(demands, self._world, self.claim, partial(self.budget, demands))
        if len(found.choices) < len(demands):
            self._world.undo_to(mark)
        return found

    def budget(self, demands: Sequence[Demand]) -> Budget:
        """What the request has left for work that can be left out."""
        if self._budget is None:
            self._budget = Budget(self._world.fleet)
            self._budget.require_for(demands)
        return self._budget

    def claim(self, demand: Demand, choice: Choice) -> None:
        request, world, site = self._request, self._world, choice.site
        if request.request_id:
            site["claim"] = request.request_id
        if demand.source and changes_rules(request):
            site["rules"] = replaced_rules(request, world.instances[demand.instance_id])
        if demand.source:
            world.set(demand.instance_id, {**world.instances[demand.instance_id], "target": site})
            return
        allocation: Allocation = {"project": demand.project, "site": site}
        if demand.groups:
            allocation["groups"] = list(demand.groups)
        if request.hold_s is not None:
            allocation["expires"] = world.fleet.now + round(request.hold_s * 1000)
        failed = self._failed_boots.get(demand.instance_id)
        if failed:
            allocation["tried"] = hosts_tried(failed)
            set_priority(allocation, failed.get("priority", 0), "preemptible" in failed)
        elif request.priority or request.preemptible:
            set_priority(allocation, request.priority, request.preemptible)
        if rules := failed.get("rules") if failed else self._rules:
            allocation["rules"] = rules
        world.set(demand.instance_id, allocation)

    def _out_of_attempts(self) -> bool:
        most, failed = self._world.policy.max_attempts, self._failed_boots.values()
        return bool(failed) and any(len(hosts_tried(each)) >= most for each in failed)

    def _refusal(self, demands: Sequence[Demand], found: Found) -> Refusal:
        try:
            if not (fault := self._fault):
                return self._first_reason(demands, found)
        except PluginError as error:
            fault = error
        return Refusal(Reason.INTERNAL_ERROR, fault.summary, str(fault))

    def _first_reason(self, demands: Sequence[Demand], found: Found) -> Refusal:
        excesses = over_quota(demands, self._world)
        # `never_fits` outranks the quota, and whatever stopped an earlier instance.
        if (excesses or len(demands) > 1) and (impossible := self._never_fitting(demands)):
            return self._no_host(demands, impossible, Found([]))
        if not excesses:
            return self._no_host(demands, demands[len(found.choices)], found)
        refusal = quota_refusal(demands[0].project, excesses, self._world)
        # The first choices are paid for, and `run` did not make them.
        with self._world.trial():
            if len(self._search(demands).choices) < len(demands):
                return refusal
        return replace(refusal, remedies=[remedies.raised_quota(excesses)])

    def _no_host(self, demands: Sequence[Demand], stuck: Demand, found: Found) -> Refusal:
        """Why no host fits `stuck` once the instances before it have what was found for them."""
        world, placed = self._world, len(found.choices)
        ideas = [remedies.fewer_instances(demands, placed)] if placed else []
        with world.trial():
            self.free_failed_boots(demands)
            for demand, choice in zip(demands, found.choices, strict=False):
                self.claim(demand, choice)
            discount_source(stuck, world)
            verdicts = Verdicts(stuck, world)
            refusal = hosts_refusal(stuck, world, verdicts)
            more = remedies.ideas(demands, stuck, world.fleet, verdicts)
            ideas += islice(more, _MOST_REMEDIES_TRIED - len(ideas))
        reason, summary, details = refusal.reason, refusal.summary, refusal.message
        if placed:
            fitted = f"Only {placed} of {len(demands)} instances fit. "
            summary, details = fitted + summary, fitted + details
        if found.exhausted:
            reason = Reason.SEARCH_EXHAUSTED
            summary = "The search for hosts that keep all the rules together reached its bound"
            details = f"{summary}. {details}"
        refusal = replace(refusal, reason=reason, summary=summary, details=details)
        if not world.policy.with_remedies:
            return refusal
        working = self._working(ideas, budget := self.budget(demands))
        return replace(refusal, remedies=working, work_left=budget.left)

    def _never_fitting(self, demands: Sequence[Demand]) -> Demand | None:
        """The first demand that no host would suit even if empty and ready."""
        for demand in demands[:1] if self._request.action == "place" else demands:
            cost = costs.of_verdicts(demand, self._world.fleet)
            if demand is not demands[0] and not self.budget(demands).spend(cost):
                return None
            verdicts = Verdicts(demand, self._world)
            if not verdicts.fits.any() and REASONS[verdicts.furthest] == Reason.NEVER_FITS:
                return demand
        return None

    def _working(self, ideas: Sequence[remedies.Idea], budget: Budget) -> list[Remedy]:
        """The ideas that the engine can carry out, of those that the budget lets it try."""
        world, found = self._world, []
        for remedy, demands, change_world in ideas:
            if budget.spend(costs.of_choices(demands, world.fleet)):
                with world.trial():
                    change_world(world)
                    if len(self.run(demands).choices) == len(demands):
                        found.append(remedy)
        return found
