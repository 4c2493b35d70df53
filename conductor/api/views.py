"""The ledger's records as the API shows them."""

import json

from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.state.allocation import (
    Allocation,
    Site,
    is_unexplained,
    pools_of,
    resources_of,
)
from scheduler_worker.ledger.history import Entry


def instance(instance_id: str, allocation: Allocation) -> Json:
    target, rules = allocation.get("target"), json.loads(allocation.get("rules", "{}"))
    expires = allocation.get("expires")
    return {
        "instance_id": instance_id,
        **_site(allocation["site"]),
        "state": "moving" if target else "held" if expires else "active",
        "claim": (target or allocation["site"]).get("claim"),
        "project": allocation["project"],
        "constraints": rules.get("constraints", []),
        "preferences": rules.get("preferences", []),
        "groups": allocation.get("groups", []),
        "strategy": rules.get("strategy"),
        "keep": rules.get("keep", []),
        "labels": rules.get("labels", {}),
        "expires": timestamp(expires) if expires and not target else None,
        "moving_to": target and _site(target),
        "tried": allocation.get("tried", []),
        "source": allocation.get("source"),
        "unexplained": is_unexplained(allocation),
    }


def pending(request_id: str, record: Json) -> Json:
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
    }


def explanation(entry: Entry) -> Json:
    request = json.loads(entry.why["request"]) if "request" in entry.why else None
    return {"outcome": entry.event, "request": request, "choices": entry.why.get("choices", [])}


def _site(site: Site) -> Json:
    resources = {name: from_milli(amount) for name, amount in sorted(resources_of(site).items())}
    return {"host": site["host"], "resources": resources, "pools": pools_of(site)}
