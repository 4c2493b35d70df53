"""Short ways to say a host, a request and a command, so that a test shows only what matters."""

import json
import shlex
import sys
import time
from uuid import uuid4

import structlog
from typer.testing import CliRunner

from conductor.cli import app
from scheduler_worker.bus.base import Delivery
from scheduler_worker.bus.connect import JSON
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode
from scheduler_worker.worker.rendering import render_outcome
from tests.support.servers import wait_until

GIB = 1024

# A cell's threads would otherwise log into the output of the command under test.
structlog.configure(logger_factory=structlog.WriteLoggerFactory(sys.__stderr__))


def host(name, attributes=None, pools=(), projects=(), heartbeat_s=None, **inventory):
    return {
        "name": name,
        "inventory": inventory or {"vcpu": 8},
        "attributes": attributes or {},
        "pools": list(pools),
        "projects": list(projects),
        "heartbeat_s": heartbeat_s,
    }


def hosts(count, **fields):
    """h1, h2 and so on."""
    return [host(f"h{number + 1}", **fields) for number in range(count)]


def rule(attribute, value, op="="):
    return {"attribute": attribute, "op": op, "value": value}


def group(policy, name="g", **fields):
    return {"name": name, "policy": policy, **fields}


def request(ids, on=None, **fields):
    """`ids` are separated by spaces, and `on` is a host to insist on. A VM takes 1 vCPU."""
    body = {"request_id": f"req-{uuid4().hex}", "instance_ids": ids.split(), **fields}
    if "action" not in body:
        body.setdefault("resources", {"vcpu": 1})
    if on:
        body["constraints"] = [*body.get("constraints", ()), rule("host", on)]
    return body


def ask(cell, ids, **fields):
    """The final event of a request."""
    return outcome(cell, cell.client.submit(request(ids, **fields)))


def ask_at_once(cell, requests):
    body = {"requests": requests}
    answer = cell.client.call("POST", "placement-batches", body=body, timeout=120)
    return [item["outcome"] for item in answer["items"]]


def outcome(cell, request_id):
    return cell.client.call("GET", "placements", request_id, timeout=60)


def park(cell, ids, wait_s=600, **fields):
    """Submit a request that must wait, and return its ID once it does."""
    request_id = cell.client.submit(request(ids, wait_s=wait_s, **fields))
    wait_until(lambda: request_id in waiting(cell), what=f"{ids} to wait")
    return request_id


def waiting(cell):
    return [p["request_id"] for p in cell.client.items("pending") if p["state"] == "waiting"]


def within(seconds, attempt):
    """The result of the first attempt that ends before something that it relies on can expire."""

    def timed():
        started = time.monotonic()
        found = attempt()
        return [found] if time.monotonic() - started < seconds else None

    return wait_until(timed, 120, "a quick enough attempt")[0]


def adopt(cell, instance_id, on, resources=None, **fields):
    vm = {"host": on, "resources": resources or {"vcpu": 1}, **fields}
    return cell.client.adopt(instance_id, vm)


def result(event):
    """The hosts that it selected, separated by spaces, or the reason that it failed."""
    return event.get("reason") or " ".join(each["host"] for each in event["selections"])


def rejected(event):
    return {each["rule"]: each["hosts"] for each in event["rejected"]}


def used(cell, resource="vcpu"):
    return {each.name: each.used[resource] for each in cell.client.hosts()}


def findings(cell, **query):
    report = cell.client.call("GET", "audit", **query)
    return [(each["kind"], each["subject"]) for each in report["findings"]]


def status(cell, method, path, body=None):
    return cell.http.request(method, f"/v1/{path}", json=body).status_code


def conductor(cell, line):
    """Run a command in this process, against a cell if one is given."""
    words = shlex.split(line) + (["--url", cell.url] if cell else [])
    return CliRunner().invoke(app, words, catch_exceptions=False)


def printed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def lines(done):
    """A command's lines that say something, without the spaces that align its columns."""
    return [" ".join(line.split()) for line in done.stdout.splitlines() if line]


class PausedWorker:
    """A worker's cycle that has planned some requests, and has not yet committed them."""

    def __init__(self, cell, *requests):
        self._metrics = WorkerMetrics()
        self._cycle = Cycle(cell.ledger, self._metrics)
        self._cell, self._requests = cell, requests
        self.progress = Progress(decode(Delivery(json.dumps(requests).encode(), JSON)))
        self._planned = self._cycle.plan(self.progress.items)
        self.intended = [result(render_outcome(each.decision)) for each in self._planned]

    def finish(self):
        """Commit, plan again whatever lost, and return the results."""
        self._cycle.commit(self._planned, self.progress)
        self._cycle.run(self.progress)
        return [result(outcome(self._cell, each["request_id"])) for each in self._requests]

    def count(self, counter):
        return self._metrics.registry.get_sample_value(f"scheduler_{counter}_total")
