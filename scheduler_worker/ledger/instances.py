"""Instances: read, adopted, confirmed, aborted, released and expired."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from scheduler_worker.contract.events import EXPIRED, timestamp
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.state.allocation import Allocation, Site, pools_of, resources_of
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.connection import ConflictError, Ledger, NotFoundError, unpack
from scheduler_worker.ledger.plan import Plan, make_plan
from scheduler_worker.ledger.requests import cancelled_template
from scheduler_worker.runtime.ids import event_head


class Release(NamedTuple):
    instance_id: str
    claim: str | None = None


def read(ledger: Ledger, instance_id: str) -> Json:
    raw = ledger.read(("HGET", ledger.key("allocations"), instance_id), durable=True)[0]
    if not raw:
        raise NotFoundError(f"There is no instance {instance_id}")
    return view(instance_id, unpack(raw))


def page(ledger: Ledger, cursor: int, limit: int) -> tuple[list[Json], int]:
    """Some instances, in no order, and the cursor to go on from: 0 at the end."""
    after, flat = ledger.read(("HSCAN", ledger.key("allocations"), cursor, "COUNT", limit))[0]
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return [view(name.decode(), unpack(raw)) for name, raw in pairs], int(after)


def residents(ledger: Ledger, hosts: Sequence[str]) -> list[str]:
    """The instances on these hosts, or on their way there."""
    found = ledger.read(*(("HKEYS", ledger.key(f"residents:{host}")) for host in hosts))
    return sorted({name.decode() for names in found for name in names})


def on_host(ledger: Ledger, host: str) -> list[Json]:
    names = residents(ledger, [host])
    records = zip(names, ledger.fields("allocations", names), strict=True)
    return [view(name, allocation) for name, allocation in records if allocation]


def adoption(instance_id: str, allocation: Allocation | None, world: World) -> Plan:
    """A plan for `adopt`. Make it before the allocation is put in the world."""
    old = world.instances.get(instance_id)
    return make_plan([instance_id], [old["revision"] if old else 0], [allocation], world.fleet)


def adopt(ledger: Ledger, plans: Sequence[Plan]) -> list[bool]:
    """Write plans unguarded. False for each that was made on a state which has since changed."""
    written: list[bool] = ledger.run("adopt", {"plans": plans})
    return written


def settle(ledger: Ledger, how: Literal["confirm", "abort"], instance_id: str, claim: str) -> Json:
    answer = ledger.run(how, {"instance_id": instance_id, "claim": claim})
    match answer["result"]:
        case "unknown":
            raise NotFoundError(f"There is no instance {instance_id}")
        case "gone":
            raise ConflictError(f"Instance {instance_id} holds nothing: it expired or was released")
        case "mismatch":
            raise ConflictError(f"Instance {instance_id} has no claim {claim} to {how}")
    return view(instance_id, answer["allocation"])


def release(ledger: Ledger, releases: Sequence[Release]) -> tuple[list[str], int]:
    """`released`, `absent` or `mismatch` for each, and how many requests that cancelled."""
    args = {"releases": [each._asdict() for each in releases], "template": cancelled_template()}
    answer = ledger.run("release", args)
    return answer["results"], answer["cancelled"]


def expire(ledger: Ledger, limit: int) -> list[tuple[str, str]]:
    """Free overdue holds. Returns each one's instance and host."""
    args = {"limit": limit, "template": event_head(EXPIRED) | {"warnings": []}}
    return [(name, host) for name, host in ledger.run("expire", args, durable=False)]


def view(instance_id: str, allocation: Allocation) -> Json:
    target, rules = allocation.get("target"), json.loads(allocation.get("rules", "{}"))
    expires = allocation.get("expires")
    return {
        "instance_id": instance_id,
        **_site_view(allocation["site"]),
        "state": "moving" if target else "held" if expires else "active",
        "claim": (target or allocation["site"]).get("claim"),
        "project": allocation["project"],
        "constraints": rules.get("constraints", []),
        "preferences": rules.get("preferences", []),
        "groups": allocation.get("groups", []),
        "strategy": rules.get("strategy"),
        "expires": timestamp(expires) if expires and not target else None,
        "moving_to": target and _site_view(target),
        "tried": allocation.get("tried", []),
    }


def _site_view(site: Site) -> Json:
    resources = {name: from_milli(amount) for name, amount in sorted(resources_of(site).items())}
    return {"host": site["host"], "resources": resources, "pools": pools_of(site)}
