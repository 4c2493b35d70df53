"""The hosts that meet constraints or are in a state, and the fullest of them."""

from collections.abc import Sequence

from conductor.service.hosts import select
from conductor.service.lookups.usage import BY_NAME, by_attribute, ranked
from scheduler_worker.contract import Constraint
from scheduler_worker.contract.hosts import HostState
from scheduler_worker.engine.state.fleet import Fleet


def find_hosts(
    fleet: Fleet, where: Sequence[Constraint], state: HostState | None, sort: str
) -> list[str]:
    """Their names, in the order that `usage.ranked` gives."""
    names = select(fleet, where)
    if state:
        cordoned = fleet.hosts.cordoned
        masks = {"ready": fleet.ready, "cordoned": cordoned, "stale": ~(fleet.ready | cordoned)}
        names = [name for name in names if masks[state][fleet.hosts.rows[name]]]
    if sort == BY_NAME:
        return names
    totals, chosen = ranked(by_attribute(fleet, "host"), sort), set(names)
    return [each.name for each in totals if each.name and each.name in chosen]
