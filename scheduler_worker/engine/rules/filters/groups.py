"""The hard group rules. The commit script checks the same rules again."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES, rule_text
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.world import World


def _scope_checks(demand: Demand, world: World) -> Iterator[Check]:
    """A host that is in no domain of a hard group's scope cannot keep the rule."""
    for member in demand.groups:
        if POLICIES[member["policy"]].is_hard and member["scope"] != "host":
            text = f"no single {member['scope']} for group {member['name']}"
            yield Check(text, world.fleet.in_a_domain(member["scope"]), subject=member["name"])


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    for member in demand.groups:
        if found := POLICIES[member["policy"]].admits(member, demand, world):
            yield Check(rule_text(member), *found, subject=member["name"])


SCOPE_FILTER = Filter("scope", Stage.RULES, _scope_checks, needs="groups")
FILTER = Filter("group", Stage.GROUP, _checks, needs="groups")
