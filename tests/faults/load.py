"""An upstream service that keeps a small fleet nearly full, and notes all that it does and sees."""

import json
import time
from queue import SimpleQueue
from threading import Event

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.ledger import LedgerUnavailableError, instances
from scheduler_worker.ledger.instances import Release
from tests.faults.caller import PATIENCE_S, Caller
from tests.support.checker import SELECTED, Change
from tests.support.hardware import gpu, node
from tests.support.servers import wait_until
from tests.support.victims import PREEMPTED

_HARDWARE = {
    "numa": [node(n, cores=4, pages={"2048": 2048}, vcpu=8, memory_mb=16384) for n in range(2)],
    "devices": [gpu(f"gpu-{n}", n // 2, model="AB"[n % 2]) for n in range(4)],
}
HOSTS = [
    {
        "name": f"h{n}",
        "inventory": {"vcpu": {"total": 8, "ratio": 2}, "memory_mb": 32768}
        | ({"fpga": 2} if n % 9 == 0 else {}),
        "attributes": {
            "rack": f"r{n % 8}",
            "zone": f"z{n % 2}",
            "licence": ("yes", "no")[n % 3 > 1],
        },
        "pools": [f"nfs-{n % 2}"],
        **(_HARDWARE if n % 5 < 2 else {}),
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
_MODEL_A = [{"attribute": "model", "op": "=", "value": "A"}]
_ON_HARDWARE = [
    ({}, {"numa": {}}),
    ({"gpu": 0.4}, {}),
    ({"pcpu": 2}, {"numa": {"threads": "isolate", "page_kb": "any"}}),
    ({"pcpu": 2, "vcpu": 0}, {"numa": {"nodes": 2, "emulator": "isolate", "page_kb": 2048}}),
    ({"gpu": 1}, {"numa": {}, "devices": {"gpu": {"constraints": _MODEL_A, "numa": "required"}}}),
]
_ROUND, _MOST_OPEN, _MOST_LIVE = 20, 60, 80
_LONG_HOLD_S = 3600
"""That of a VM whose boot may fail. It outlasts the run, so a retry finds its claim."""


class Tenant(Caller):
    """One thread's share of the load. It learns of outcomes from `inbox`, as a subscriber would."""

    def __init__(self, name, *args):
        super().__init__(*args)
        self.name = name
        self.inbox = SimpleQueue()
        self.purged = Event()
        self._bus = open_bus(self.cell.settings)
        self._open, self._unrecorded, self.live, self._failed_boots = {}, {}, [], []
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
        self._bus.close()

    def _request(self):
        rng, self.count = self.rng, self.count + 1
        request_id = f"{self.name}-{self.count}"
        request = {"request_id": request_id}
        if self._failed_boots and rng.random() < 0.3:
            name, claim = self._failed_boots.pop()
            retry = {"action": "retry", "claim": claim, "hold_s": _LONG_HOLD_S}
            return request | retry | {"instance_ids": [name]}
        if self.live and rng.random() < 0.12:
            request |= {"action": "move", "instance_ids": [self._some_vm()]}
            return request | rng.choice([{}, {}, {"action": "resize", "resources": {"vcpu": 3}}])
        vcpu = rng.choice([1, 1, 2, 4])
        request |= {
            "instance_ids": [f"vm-{request_id}-{n}" for n in range(rng.choice([1] * 8 + [2, 3]))],
            "project": "small" if rng.random() < 0.1 else "default",
            "resources": {"vcpu": vcpu, "memory_mb": vcpu * rng.choice([1024, 3072])},
            "strategy": rng.choice(["pack", "spread", "least-waste"]),
        }
        if rng.random() < 0.2:
            request["labels"] = {"os": "windows"}
        if rng.random() < 0.3:
            request["resources"]["disk_gb"] = 10
        if rng.random() < 0.15:
            more, rules = rng.choice(_ON_HARDWARE)
            request |= rules | {"resources": request["resources"] | more}
        if rng.random() < 0.4:
            number = rng.randrange(3 * len(_RULES))
            group = {"name": f"g{number}", **_RULES[number % len(_RULES)]}
            label = {"partition": rng.choice("ab")} if group["policy"] == "partition" else {}
            request["groups"] = [group | label]
        if rng.random() < 0.6:
            request |= {"preemptible": True, "priority": rng.choice([-1, 0, 0, 1])}
        if rng.random() < 0.08:
            return self._insisting(request)
        return request | rng.choice(
            [{}] * 9 + [{"hold_s": 2}, {"hold_s": _LONG_HOLD_S}, {"wait_s": 1}]
        )

    def _insisting(self, request):
        """It wants one of the few FPGAs, which others of its kind soon have."""
        request["resources"]["fpga"] = 1
        how = self.rng.choice([["reserve"], ["preempt"], ["preempt"], ["reserve", "preempt"]])
        # Later ones tend to be more important, or the first few would never give way.
        priority = self.count // 20 + self.rng.randrange(-2, 3)
        waits = {"wait_s": 8, "priority": priority, "preemptible": True}
        return request | waits | dict.fromkeys(how, True)

    def _send(self, requests):
        self.record.requests += requests
        self._open |= {request["request_id"]: request for request in requests}
        alone, batch, direct = requests[0], requests[1:14], requests[14:]
        self._unrecorded |= {request["request_id"]: request for request in direct}
        self._publish(direct)
        _, answer = self.call("POST", "placement-batches", {"requests": batch})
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
            if event["type"] == PREEMPTED:
                self._stop(event["instance_ids"])
            self._unrecorded.pop(event["request_id"], None)
            if request := self._open.pop(event["request_id"], None):
                self.answered = max(self.answered, int(request["request_id"].partition("-")[2]))
                self._act_on(request, event)
        if spare := [self._some_vm() for _ in range(len(self.live) - _MOST_LIVE)]:
            self._release(*spare)

    def _stop(self, victims):
        """Not those that are booting or moving, and not every other: some are awaited in vain."""
        if ours := [name for name in victims if name in self.live and self.rng.random() < 0.9]:
            for name in ours:
                self.live.remove(name)
            self._release(*ours)

    def _release(self, first, *others):
        """One through a conductor. A call each for the others would be most of the run's cost."""
        after = self.position()
        self.record.changes.extend([Change(after, "release", name) for name in (first, *others)])
        assert self.call("DELETE", f"instances/{first}")[0] == 204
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
                    self.end_move(name, claim, self.rng.choice(["confirm", "abort"]))
                self.live.append(name)
            elif selected:
                self._boot(name, claim, request.get("hold_s"))
            elif "claim" in request and event["reason"] == "cancelled":
                self._failed_boots.append((name, request["claim"]))
            elif "claim" in request and event["reason"] == "invalid_request":  # it is being drained
                self._confirm(name, request["claim"])

    def _boot(self, name, claim, hold_s):
        if hold_s is None:
            self.live.append(name)
        elif hold_s == _LONG_HOLD_S and self.rng.random() < 0.6:
            self._failed_boots.append((name, claim))
        elif hold_s == _LONG_HOLD_S or self.rng.random() < 0.8:
            self._confirm(name, claim)

    def _confirm(self, name, claim):
        """A short hold may have run out, or a drain have moved the VM."""
        if self.call("POST", f"instances/{name}/confirm", {"claim": claim})[0] != 404:
            self.live.append(name)

    def _some_vm(self):
        return self.live.pop(self.rng.randrange(len(self.live)))

    def _ask(self, *call):
        status, answer = self.call(*call)
        assert status in (200, 202), (call, answer)
        if status == 200:
            self.record.answers.append(answer)
