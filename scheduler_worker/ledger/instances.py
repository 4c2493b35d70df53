"""Instances: read, adopted, confirmed, aborted, released and expired."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import changes
from scheduler_worker.ledger.connection import ConflictError, Ledger, NotFoundError, unpack
from scheduler_worker.ledger.constants import OVERFLOW
from scheduler_worker.ledger.history import event_template
from scheduler_worker.ledger.plan import Plan, make_plan
from scheduler_worker.ledger.requests import cancelled_template


class Release(NamedTuple):
    instance_id: str
    claim: str | None = None


def read(ledger: Ledger, instance_id: str) -> Allocation:
    raw = ledger.read(("HGET", ledger.key("allocations"), instance_id), durable=True)[0]
    if not raw:
        raise NotFoundError(f"There is no instance {instance_id}")
    allocation: Allocation = unpack(raw)
    return allocation


def page(ledger: Ledger, cursor: int, limit: int) -> tuple[dict[str, Allocation], int]:
    """Some instances, in no order, and the cursor to go on from: 0 at the end."""
    after, flat = ledger.read(("HSCAN", ledger.key("allocations"), cursor, "COUNT", limit))[0]
    pairs = zip(flat[::2], flat[1::2], strict=True)
    return {name.decode(): unpack(raw) for name, raw in pairs}, int(after)


def residents(ledger: Ledger, hosts: Sequence[str]) -> list[str]:
    """The instances on these hosts, or on their way there."""
    found = ledger.read(*(("HKEYS", ledger.key(f"residents:{host}")) for host in hosts))
    return sorted({name.decode() for names in found for name in names})


def on_host(ledger: Ledger, host: str) -> dict[str, Allocation]:
    names = residents(ledger, [host])
    records = zip(names, ledger.fields("allocations", names), strict=True)
    return {name: allocation for name, allocation in records if allocation}


def adoption(instance_id: str, allocation: Allocation | None, world: World) -> Plan:
    """A plan for `adopt`. Make it before the allocation is put in the world."""
    old = world.instances.get(instance_id)
    return make_plan([instance_id], [old["revision"] if old else 0], [allocation], world.fleet)


def adopt(ledger: Ledger, plans: Sequence[Plan]) -> list[bool]:
    """Write plans unguarded. False for each that was made on a state which has since changed."""
    results = ledger.run_each("adopt", plans)
    if "overflow" in results:
        name = plans[results.index("overflow")]["changes"][0]["instance_id"]
        raise ConflictError(f"Cannot adopt {name}: {OVERFLOW}")
    return [result == "written" for result in results]


def settle(
    ledger: Ledger, how: Literal["confirm", "abort"], instance_id: str, claim: str
) -> Allocation:
    answer = ledger.run(how, {"instance_id": instance_id, "claim": claim})
    match answer["result"]:
        case "unknown":
            raise NotFoundError(f"There is no instance {instance_id}")
        case "gone":
            raise ConflictError(f"Instance {instance_id} holds nothing: it expired or was released")
        case "mismatch":
            raise ConflictError(f"Instance {instance_id} has no claim {claim} to {how}")
    allocation: Allocation = answer["allocation"]
    return allocation


def release(ledger: Ledger, releases: Sequence[Release]) -> tuple[list[str], int]:
    """`released`, `absent` or `mismatch` for each, and how many requests that cancelled."""
    items, args = [each._asdict() for each in releases], {"template": cancelled_template(ledger)}
    answers = list(ledger.run_batch("release", items, args))
    results = [result for answer in answers for result in answer["results"]]
    return results, sum(answer["cancelled"] for answer in answers)


def forget(ledger: Ledger, allocations: Mapping[str, Allocation], change: Json) -> None:
    """Free those that are still as they were read, and record the change with their IDs."""
    items = [
        {"instance_id": name, "revision": old["revision"]} for name, old in allocations.items()
    ]
    for answer in ledger.run_batch("forget", items, {"change": change}):
        changes.announce(change, answer["freed"])


def expire(ledger: Ledger, limit: int) -> list[tuple[str, str]]:
    """Free overdue holds. Returns each one's instance and host."""
    args = {"limit": limit, "event": event_template(ledger)}
    return [(name, host) for name, host in ledger.run("expire", args, durable=False)]
