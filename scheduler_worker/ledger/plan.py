"""A plan: changes to instances that the ledger writes whole or not at all. See docs/ledger.md."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from scheduler_worker.engine.state.allocation import Allocation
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


def make_plan(
    instance_ids: Sequence[str], revisions: Sequence[int], holdings: Sequence[Holding], fleet: Fleet
) -> Plan:
    plan = Plan(changes=[], owners={})
    for name, revision, new in zip(instance_ids, revisions, holdings, strict=True):
        plan["changes"].append({"instance_id": name, "revision": revision, "allocation": new})
        if isinstance(new, dict):
            for owner in new.get("target", new["site"])["charges"]:
                if (table := fleet.table_of(owner)) is not None:
                    row = table.rows[owner.partition("/")[2]]
                    plan["owners"][owner] = table.revision.item(row)
    return plan
