"""The VMs of a host, a project or a group, or in a state."""

from scheduler_worker.contract.instances import InstanceState
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.claims import state_of
from scheduler_worker.ledger import Ledger, instances, listing


def find_instances(
    ledger: Ledger,
    cursor: int,
    limit: int,
    *,
    host: str | None = None,
    project: str | None = None,
    group: str | None = None,
    state: InstanceState | None = None,
) -> listing.Found:
    """From the shortest list that has them all. A host's come on one page."""

    def is_wanted(allocation: Allocation) -> bool:
        return (
            project in (None, allocation["project"])
            and state in (None, state_of(allocation))
            and group in (None, *(each["name"] for each in allocation.get("groups", ())))
        )

    if host:
        found, cursor = instances.on_host(ledger, host), 0
    elif state in ("held", "moving"):
        found, cursor = listing.unconfirmed(ledger, cursor, limit, moves=state == "moving")
    elif words := [word for word in (group, project) if word]:
        found, cursor = listing.mentioning(ledger, words, cursor, limit)
    else:
        found, cursor = instances.page(ledger, cursor, limit)
    return {name: each for name, each in found.items() if is_wanted(each)}, cursor
