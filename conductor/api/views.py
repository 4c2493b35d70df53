"""The ledger's records as the API shows them."""

import json
from collections.abc import Mapping

from conductor.api import hardware_views
from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import INSTANCES, Json, from_milli
from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.engine.state.allocation import (
    BUILDS,
    HOST,
    ONE,
    PROJECT,
    Allocation,
    Site,
    asked_of,
    fresh_until,
    is_unexplained,
    pools_of,
)
from scheduler_worker.engine.state.claims import state_of
from scheduler_worker.engine.state.hardware.counters import plain_amounts
from scheduler_worker.engine.state.reservations import Reservation, kept_in
from scheduler_worker.ledger.history import Entry
from scheduler_worker.ledger.owners import Owner
from scheduler_worker.worker.keeping import render_kept
from scheduler_worker.worker.rendering import render_amounts, render_hardware


def owner(found: Owner, residents: Mapping[str, Allocation] | None = None) -> Json:
    """Given a host's VMs, it says which of them holds each node and device."""
    key, stored, account, now = found
    counters = account.get("used", {})
    used = {name: amount for name, amount in counters.items() if not name.startswith("/")}
    kept = {r: n for r, n in plain_amounts(kept_in(counters)).items() if r != INSTANCES}
    if key.startswith(PROJECT):
        limits = json.loads(stored.definition)["limits"]
        usage = render_amounts(dict.fromkeys(limits, 0) | used)
        quota = {"project": key.removeprefix(PROJECT), "limits": limits, "used": usage}
        return quota | {"kept": render_amounts(kept_in(counters))}

    instances, builds = used.pop(INSTANCES, 0) // ONE, counters.get(BUILDS, 0) // ONE
    record = (Host if key.startswith(HOST) else Pool).model_validate_json(stored.definition)
    capacity = {resource: each.capacity_milli for resource, each in record.stock.items()}
    view = record.model_dump(mode="json", exclude={"inventory", "numa", "devices"}) | {
        "inventory": hardware_views.inventory(record),
        "capacity": render_amounts(capacity),
        "used": render_amounts(dict.fromkeys(capacity, 0) | plain_amounts(used)),
        "free": render_amounts(account.get("free", {})),
        "kept": render_amounts(kept),
    }
    if not isinstance(record, Host):
        return view
    stale = "unhealthy" in account or (fresh_until(account) or now) < now
    penalty = account.get("penalised_until", 0)
    return view | {
        "state": "cordoned" if "cordon" in account else "stale" if stale else "ready",
        "cordon_reason": account.get("cordon"),
        "healthy": "unhealthy" not in account,
        "health_reason": account.get("unhealthy"),
        "last_heartbeat": timestamp(account["reported"]) if "reported" in account else None,
        "penalised_until": timestamp(penalty) if penalty > now else None,
        "instances": instances,
        "builds": builds,
        "overrides": stored.overrides,
        **hardware_views.of_host(record, used, residents),
    }


def instance(instance_id: str, allocation: Allocation) -> Json:
    target, rules = allocation.get("target"), json.loads(allocation.get("rules", "{}"))
    expires = allocation.get("expires")
    return {
        "instance_id": instance_id,
        **_site(allocation["site"]),
        "state": state_of(allocation),
        "claim": (target or allocation["site"]).get("claim"),
        "project": allocation["project"],
        "constraints": rules.get("constraints", []),
        "preferences": rules.get("preferences", []),
        "groups": allocation.get("groups", []),
        "strategy": rules.get("strategy"),
        "keep": rules.get("keep", []),
        "labels": rules.get("labels", {}),
        "hardware": {name: rules[name] for name in ("numa", "devices") if name in rules} or None,
        "since": timestamp(allocation["since"]) if target or expires else None,
        "expires": timestamp(expires) if expires and not target else None,
        "moving_to": target and _site(target),
        "tried": allocation.get("tried", []),
        "source": allocation.get("source"),
        "unexplained": is_unexplained(allocation),
        "priority": allocation.get("priority", 0),
        "preemptible": "preemptible" in allocation,
        "preempted_by": allocation.get("preempted_by"),
    }


def pending(request_id: str, record: Json, reservation: Reservation | None = None) -> Json:
    body = json.loads(record["body"])
    deadline = record["accepted"] + record["wait_ms"]
    return {
        "request_id": request_id,
        "instance_ids": record["instance_ids"],
        "project": record["project"],
        "priority": record["priority"],
        "state": "waiting" if record.get("parked") else "queued",
        "accepted": timestamp(record["accepted"]),
        "deadline": timestamp(deadline) if record["wait_ms"] else None,
        "reason": record.get("reason"),
        "message": record.get("message"),
        "reserve": body.get("reserve", False),
        "preempt": body.get("preempt", False),
        **render_kept(reservation, record.get("note")),
    }


def explanation(entry: Entry, claims: Json) -> Json:
    request = json.loads(entry.why["request"]) if "request" in entry.why else None
    choices = entry.why.get("choices", [])
    return {"outcome": entry.event, "request": request, "choices": choices, "claims": claims}


def _site(site: Site) -> Json:
    resources = {name: from_milli(amount) for name, amount in sorted(asked_of(site).items())}
    hardware: Json = {"numa": [], "devices": []} | render_hardware(site)
    return {"host": site["host"], "resources": resources, "pools": pools_of(site), **hardware}
