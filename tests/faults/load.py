"""An upstream service that keeps a small fleet nearly full, and notes all that it does and sees."""

import json
import time
from http.client import HTTPConnection, HTTPException
from queue import SimpleQueue
from threading import Event

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.ledger import LedgerUnavailableError, instances
from scheduler_worker.ledger.instances import Release
from tests.support.checker import SELECTED, Change
from tests.support.servers import wait_until

HOSTS = [
    {
        "name": f"h{n}",
        "inventory": {"vcpu": {"total": 8, "ratio": 2}, "memory_mb": 32768},
        "attributes": {"rack": f"r{n % 8}"},
        "pools": [f"nfs-{n % 2}"],
    }
    for n in range(48)
]
POOLS = [{"name": f"nfs-{n}", "inventory": {"disk_gb": 600}} for n in range(2)]
QUOTAS = {"small": {"vcpu": 60, "instances": 30}}

_RULES = [
    {"policy": "anti-affinity"},
    {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2},
    {"policy": "affinity", "scope": "rack"},
    {"policy": "partition", "scope": "rack"},
    {"policy": "soft-anti-affinity"},
]
_ROUND, _MOST_OPEN, _MOST_LIVE = 20, 60, 80
_LONG_HOLD_S = 3600
"""That of a VM whose boot may fail. It outlasts the run, so a retry finds its claim."""
PATIENCE_S = 60


class Tenant:
    """One thread's share of the load. It learns of outcomes from `inbox`, as a subscriber would."""

    def __init__(self, name, cell, record, rng):
        self.name, self.cell, self.record, self.rng = name, cell, record, rng
        self.inbox = SimpleQueue()
        self.purged = Event()
        self._bus = open_bus(cell.settings)
        self._links = [HTTPConnection("127.0.0.1", c.port, timeout=30) for c in cell.conductors]
        self._open, self._unrecorded, self._live, self._failed_boots = {}, {}, [], []
        self.count = self.answered = 0
        """The numbers of the last request that it made, and of the latest that has an outcome."""

    def run(self, enough, per_second):
        """Send until `enough` is set, then see the open requests through."""
        while not enough.wait(_ROUND / per_second):
            self._follow_up()
            if len(self._open) < _MOST_OPEN:
                self._send([self._request() for _ in range(_ROUND)])
        deadline = time.monotonic() + PATIENCE_S / 2
        while self._open and time.monotonic() < deadline:  # the checker names any that are left
            time.sleep(0.02)
            self._follow_up()
        for name, claim in self._failed_boots:
            self._confirm(name, claim)
        for each in (self._bus, *self._links):
            each.close()

    def _request(self):
        rng, self.count = self.rng, self.count + 1
        request_id = f"{self.name}-{self.count}"
        request = {"request_id": request_id}
        if self._failed_boots and rng.random() < 0.3:
            name, claim = self._failed_boots.pop()
            retry = {"action": "retry", "claim": claim, "hold_s": _LONG_HOLD_S}
            return request | retry | {"instance_ids": [name]}
        if self._live and rng.random() < 0.12:
            request |= {"action": "move", "instance_ids": [self._some_vm()]}
            return request | rng.choice([{}, {}, {"action": "resize", "resources": {"vcpu": 3}}])
        vcpu = rng.choice([1, 1, 2, 4])
        request |= {
            "instance_ids": [f"vm-{request_id}-{n}" for n in range(rng.choice([1] * 8 + [2, 3]))],
            "project": "small" if rng.random() < 0.1 else "default",
            "resources": {"vcpu": vcpu, "memory_mb": vcpu * rng.choice([1024, 3072])},
            "strategy": rng.choice(["pack", "spread"]),
        }
        if rng.random() < 0.3:
            request["resources"]["disk_gb"] = 10
        if rng.random() < 0.4:
            number = rng.randrange(3 * len(_RULES))
            group = {"name": f"g{number}", **_RULES[number % len(_RULES)]}
            label = {"partition": rng.choice("ab")} if group["policy"] == "partition" else {}
            request["groups"] = [group | label]
        return request | rng.choice(
            [{}] * 9 + [{"hold_s": 2}, {"hold_s": _LONG_HOLD_S}, {"wait_s": 1}]
        )

    def _send(self, requests):
        self.record.requests += requests
        self._open |= {request["request_id"]: request for request in requests}
        alone, batch, direct = requests[0], requests[1:14], requests[14:]
        self._unrecorded |= {request["request_id"]: request for request in direct}
        self._publish(direct)
        _, answer = self._call("POST", "placement-batches", {"requests": batch})
        assert {item["state"] for item in answer["items"]} <= {"pending", "finished"}, answer
        self.record.answers += [item["outcome"] for item in answer["items"] if item["outcome"]]
        self._ask("POST", "placements?timeout=0.05", alone)
        self._ask(self.rng.choice(["GET", "DELETE"]), f"placements/{batch[-1]['request_id']}")

    def _publish(self, requests):
        bodies = [json.dumps(request) for request in requests]
        wait_until(
            lambda: self._bus.publish_requests(bodies, None) or True,
            PATIENCE_S,
            ignoring=BusUnavailableError,
        )

    def _follow_up(self):
        if self.purged.is_set():
            # No conductor knows of what went straight to the queue, so its sender must repeat it.
            self.purged.clear()
            self._publish(self._unrecorded.values())
        while not self.inbox.empty():
            event = self.inbox.get()
            self._unrecorded.pop(event["request_id"], None)
            if request := self._open.pop(event["request_id"], None):
                self.answered = max(self.answered, int(request["request_id"].partition("-")[2]))
                self._act_on(request, event)
        if spare := [self._some_vm() for _ in range(len(self._live) - _MOST_LIVE)]:
            self._release(*spare)

    def _release(self, first, *others):
        """One through a conductor. A call each for the others would be most of the run's cost."""
        self._note("release", first, *others)
        assert self._call("DELETE", f"instances/{first}")[0] == 204
        wait_until(
            lambda: instances.release(self.cell.ledger, [Release(name) for name in others]),
            PATIENCE_S,
            ignoring=LedgerUnavailableError,
        )

    def _act_on(self, request, event):
        claim, selected = request["request_id"], event["type"] == SELECTED
        for name in request["instance_ids"]:
            if request.get("action") in ("move", "resize"):
                if selected:
                    how = self.rng.choice(["confirm", "abort"])
                    self._note(how, name)
                    assert self._call("POST", f"instances/{name}/{how}", {"claim": claim})[0] == 200
                self._live.append(name)
            elif selected:
                self._boot(name, claim, request.get("hold_s"))
            elif "claim" in request and event["reason"] == "cancelled":
                self._failed_boots.append((name, request["claim"]))

    def _boot(self, name, claim, hold_s):
        if hold_s is None:
            self._live.append(name)
        elif hold_s == _LONG_HOLD_S and self.rng.random() < 0.6:
            self._failed_boots.append((name, claim))
        elif hold_s == _LONG_HOLD_S or self.rng.random() < 0.8:
            self._confirm(name, claim)

    def _confirm(self, name, claim):
        """A short hold may have run out."""
        if self._call("POST", f"instances/{name}/confirm", {"claim": claim})[0] == 200:
            self._live.append(name)

    def _some_vm(self):
        return self._live.pop(self.rng.randrange(len(self._live)))

    def _note(self, kind, *names):
        ledger = self.cell.ledger
        [after] = wait_until(
            # Durably, since a primary that is about to be replaced may have events that will go.
            lambda: ledger.read(("XLEN", ledger.key("events")), durable=True),
            PATIENCE_S,
            ignoring=LedgerUnavailableError,
        )
        self.record.changes.extend([Change(after, kind, name) for name in names])

    def _ask(self, *call):
        status, answer = self._call(*call)
        assert status in (200, 202), (call, answer)
        if status == 200:
            self.record.answers.append(answer)

    def _call(self, method, path, body=None):
        """Goes round the conductors until one serves it."""
        deadline = time.monotonic() + PATIENCE_S
        if self.rng.random() < 0.2:
            self._links.reverse()
        while time.monotonic() < deadline:
            link = self._links[0]
            try:
                headers = {"Content-Type": "application/json"} if body else {}
                link.request(method, f"/v1/{path}", body and json.dumps(body).encode(), headers)
                response = link.getresponse()
                text = response.read()
            except (OSError, HTTPException):
                link.close()
            else:
                if response.status != 503:
                    assert response.status < 500, text
                    return response.status, text and json.loads(text)
            self._links.reverse()
            time.sleep(0.02)
        raise AssertionError(f"No conductor served {method} {path}")
