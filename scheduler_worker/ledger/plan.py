"""A plan: changes to instances that the ledger writes whole or not at all. See docs/ledger.md."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.allocation import HOST, Allocation
from scheduler_worker.engine.state.fleet import Fleet

Holding = Allocation | Literal["same"] | None
"""What an instance is to hold: a new allocation, the same as before, or nothing."""


class Change(TypedDict):
    instance_id: str
    revision: int
    """Of the allocation that was planned on: 0 if the instance had none."""
    allocation: Holding


class Plan(TypedDict):
    changes: list[Change]
    owners: dict[str, int]
    """The revision, as planned on, of each host and pool that the changes claim."""
    change: NotRequired[Json]
    """For an edit, its entry in the change log."""


def make_plan(
    instance_ids: Sequence[str], revisions: Sequence[int], holdings: Sequence[Holding], fleet: Fleet
) -> Plan:
    changes: list[Change] = []
    owners: dict[str, int] = {}
    for name, revision, new in zip(instance_ids, revisions, holdings, strict=True):
        changes.append({"instance_id": name, "revision": revision, "allocation": new})
        if isinstance(new, dict):
            for owner in new.get("target", new["site"])["charges"]:
                if (table := fleet.table_of(owner)) is not None:
                    owners[owner] = table.revision.item(table.rows[owner.partition("/")[2]])
    return {"changes": changes, "owners": owners}


def edit_plan(instance_id: str, new: Allocation, fleet: Fleet, change: Json) -> Plan:
    """`new` has the revision that was edited. It relies on both hosts of a VM that is moving."""
    plan, host = make_plan([instance_id], [new["revision"]], [new], fleet), new["site"]["host"]
    plan["owners"][HOST + host] = fleet.hosts.revision.item(fleet.hosts.rows[host])
    plan["change"] = change
    return plan
