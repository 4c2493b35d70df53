"""What the tests of access, limits and bad input share."""

import json
from uuid import uuid4

from scheduler_worker.bus.connect import JSON
from tests.support.servers import wait_until

SECRETS = {role: f"{role}-s3cr3t-0123456789" for role in ("viewer", "service", "agent", "operator")}
TOKENS = [
    {"token": secret, "role": role, **({"host": "own"} if role == "agent" else {})}
    for role, secret in SECRETS.items()
]


def bearer(role):
    return {"Authorization": f"Bearer {SECRETS[role]}"}


def vm(**fields):
    """A small request with IDs of its own."""
    name = uuid4().hex
    return {"request_id": name, "instance_ids": [name], "resources": {"vcpu": 1}, **fields}


def detail(response, status):
    """What a well-formed problem document with this status says."""
    assert response.status_code == status, response.text[:500]
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == status
    assert problem["detail"].isprintable()
    assert len(problem["detail"]) < 2000
    return problem["detail"]


def queued(cell, body, content_type=JSON, count=1):
    """The events that one message to the request queue leads to."""
    cursor = None
    while (page := cell.client.call("GET", "events", after=cursor))["items"]:
        cursor = page["next"]

    def new_events():
        events = cell.client.call("GET", "events", after=cursor)["items"]
        return len(events) >= count and events

    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    cell.publish(raw, content_type=content_type)
    return wait_until(new_events, what="the message's events")


def operations(cell):
    """The method, path and description of each route in the OpenAPI document."""
    paths = cell.http.get("/openapi.json").json()["paths"]
    return [(m.upper(), path, each) for path, at in paths.items() for m, each in at.items()]
