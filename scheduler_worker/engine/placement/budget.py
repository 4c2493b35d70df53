"""One account of all the work done for a request, so that no request can stall a worker.

What cannot be left out is paid for before it starts: the rules, and a first choice of host for each
instance. The search for better choices, and then the remedies, share what is left.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.hardware_costs import of_accounts
from scheduler_worker.engine.rules.demand import POOLS, Condition, Demand
from scheduler_worker.engine.rules.hardware.need import need_of
from scheduler_worker.engine.state.fleet import Fleet

LEAST = 400_000
PER_HOST = 40
"""Enough to try an ordinary pattern on every host's name, however many there are."""


class Budget:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.whole = self.left = max(LEAST, PER_HOST * (len(fleet.hosts) + len(fleet.pools)))

    def spend(self, cost: int) -> bool:
        """For work that can be left out: pay if there is enough, and say whether there was."""
        if affordable := cost <= self.left:
            self.left -= cost
        return affordable

    def spend_on_choice(self, demand: Demand) -> bool:
        return self.spend(costs.of_choice(demand, self._fleet))

    def require(self, parts: Mapping[str, int]) -> None:
        """For work that cannot. Raises InvalidRequestError, which names the costliest part."""
        if not self.spend(sum(parts.values())):
            costliest = max(parts, key=parts.__getitem__)
            raise InvalidRequestError(
                f"The request is too costly: it needs more than the {self.whole:,} units of work "
                f"that one may take. The costliest part, at {parts[costliest]:,}, is {costliest}"
            )

    def require_for(self, demands: Sequence[Demand]) -> None:
        """Pay for all that these demands cost, placed or refused, without search or remedies."""
        fleet, first = self._fleet, demands[0]
        distinct = [first] if first.action == "place" else demands
        conditions = dict.fromkeys(c for d in distinct for c in (*d.constraints, *d.preferences))
        scopes = frozenset([member["scope"] for demand in distinct for member in demand.groups])
        scopes |= {name for demand in demands for name in demand.keep if name != POOLS}
        resources = frozenset([resource for demand in distinct for resource in demand.resources])
        rules = fleet.cached(
            ("cost", *conditions, scopes, resources),
            lambda: _cost_of_rules(conditions, scopes, resources, fleet),
        )
        if fleet.hardware.hosts:
            needs = {need_of(demand, fleet) for demand in distinct}
            hosts = len(demands) * (1 if first.action == "place" else 2)
            rules = rules | {
                "testing the devices": sum(costs.of_device_tests(n, fleet) for n in needs if n),
                "counting the threads and devices of its hosts": of_accounts(hosts, fleet),
            }
        choices = costs.of_choices(demands, fleet) + costs.of_verdicts(first, fleet)
        is_wide = fleet.hardware.hosts and 2 * costs.of_hardware(first, fleet) > costs.of_choice(
            first, fleet
        )
        self.require(rules | {_CHOOSING_PARTS if is_wide else _CHOOSING: choices})


_CHOOSING = "choosing a host for each instance, under all its groups and constraints"
_CHOOSING_PARTS = "choosing nodes, threads and devices for each instance"


def _cost_of_rules(
    conditions: Collection[Condition], scopes: Set[str], resources: Set[str], fleet: Fleet
) -> dict[str, int]:
    tested = {str(test.attribute) for each in conditions for test in each.constraint.tests()}
    unknown = sum(not fleet.has_attribute(name) for name in tested | scopes)
    unknown += len(resources - fleet.hosts.resources.keys() - fleet.pools.resources.keys())
    parts = Counter[str]()
    parts["reading its attributes from every host"] = costs.of_hints(unknown) + sum(
        costs.of_reading(name, fleet) for name in (*tested, *scopes)
    )
    parts["looking for its resources"] = sum(costs.of_resource(r, fleet) for r in resources)
    # A test's cost depends on the values that it meets, so it is known only once they are read.
    Budget(fleet).require(parts)
    for each in conditions:
        names = dict.fromkeys(str(test.attribute) for test in each.constraint.tests())
        parts[f"testing {', '.join(names):.60}"] += costs.of_condition(each, fleet)
    return dict(parts)
