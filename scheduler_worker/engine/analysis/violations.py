"""VMs on hosts that they could not be given now, for a site rule or a constraint of their own."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.site import ACTIONS
from scheduler_worker.engine.explain.warnings import warnings_for
from scheduler_worker.engine.placement.demands import read_rules
from scheduler_worker.engine.rules.demand import POOLS, Condition, Demand
from scheduler_worker.engine.rules.filters.constraints import unmet
from scheduler_worker.engine.rules.filters.site_rules import allowing, first_unmet
from scheduler_worker.engine.state.allocation import is_unexplained, resources_of
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import Predicate, all_hold, predicate
from scheduler_worker.engine.state.rulebook import SiteRule
from scheduler_worker.engine.state.world import World


class Violation(NamedTuple):
    kind: Literal["rule", "constraint"]
    instance_id: str
    rule: str
    has: str

    @property
    def detail(self) -> str:
        return f"is against {self.rule}: {self.has}"


def violations(world: World) -> Iterator[Violation]:
    for name in sorted(world.instances):
        yield from violations_of(name, world)


def violations_of(name: str, world: World) -> Iterator[Violation]:
    """A rule for only some actions is about arriving on a host, so no resident is against it."""
    allocation, fleet, rulebook = world.instances[name], world.fleet, world.policy.rulebook
    host = allocation["site"]["host"]
    if (row := fleet.hosts.rows.get(host)) is None or is_unexplained(allocation):
        return
    stored, resources = read_rules(allocation, fleet), resources_of(allocation["site"])
    binding = partial(rulebook.binding, allocation["project"], stored.labels, resources)
    for rule in binding("place").all:
        if not allowing(rule, fleet)[row] and all(rule in binding(each).all for each in ACTIONS):
            yield Violation("rule", name, rule.text, f"{host} {first_unmet(rule, fleet, row)}")
    for each in stored.constraints:
        if not _test_of_a_host(each, fleet)(host):
            has = f"{host} {unmet(each.constraint, fleet, row)}"
            yield Violation("constraint", name, f"its constraint `{each.text:.200}`", has)


def rule_warnings(rule: SiteRule, fleet: Fleet) -> list[str]:
    """Signs that a rule is not what its author meant."""
    record = rule.record
    kept = [Constraint(attribute=name, op="exists") for name in record.keep if name != POOLS]
    tests = tuple(map(Condition, (*record.require, *record.prefer, *kept)))
    asking = Demand(instance_id="", project="", resources={}, constraints=tests, strategy="spread")
    found = warnings_for(asking, fleet)
    if fleet.hosts.names and not allowing(rule, fleet).any():
        return [*found, "No host meets what it requires, so every VM that it binds is refused"]
    return found


def _test_of_a_host(condition: Condition, fleet: Fleet) -> Predicate:
    """Not a mask: every VM may have a constraint of its own, and needs only its host's answer."""

    def single(test: Constraint) -> Predicate:
        holds, attribute = predicate(test), str(test.attribute)
        return lambda host: holds(fleet.value(host, attribute))

    return fleet.cached(("one host", condition), lambda: all_hold([condition.constraint], single))
