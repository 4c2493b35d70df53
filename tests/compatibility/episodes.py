"""Seeded, varied use of a cell over HTTP, with everything that the cell answered."""

import random

from tests.support.servers import wait_until

STEPS = 100
_PROJECTS = ("default", "shop", "bank")
_GROUPS = [
    {"name": "apart", "policy": "anti-affinity"},
    {"name": "racks", "policy": "anti-affinity", "scope": "rack", "max_per_domain": 2},
    {"name": "close", "policy": "affinity", "scope": "zone"},
    {"name": "same", "policy": "affinity"},
    {"name": "parts", "policy": "partition", "scope": "rack", "partition": "a"},
    {"name": "parts", "policy": "partition", "scope": "rack", "partition": "b"},
    {"name": "near", "policy": "soft-affinity", "scope": "rack"},
    {"name": "far", "policy": "soft-anti-affinity", "scope": "zone"},
]
_TESTS = [
    {"attribute": attribute, "op": op, "value": value}
    for attribute, op, value in [
        ("zone", "=", "z0"),
        ("zone", "!=", "z1"),
        ("zone", "=", "nowhere"),
        ("rack", "in", ["r0", "r1", "r2"]),
        ("rack", "not_in", ["r3"]),
        ("cores", ">=", 32),
        ("cores", "<", 64),
        ("flags", "contains", "avx2"),
        ("host", "glob", "h0*"),
        ("host", "regex", "[02468]$"),
        ("kernel", "version", ">=5.15,<7"),
        ("ssd", "exists", None),
        ("zonne", "=", "z0"),
    ]
]


class Episode:
    """One fleet and what happens to it. The calls are made one by one, so they repeat exactly."""

    def __init__(self, http, seed):
        self._http, self._chance = http, random.Random(seed)
        self.answers, self.request_ids = [], []
        self._hosts, self._vms, self._claims = [], [], []

    def run(self):
        self._define_fleet()
        steps = {
            self._place: 50,
            self._change: 18,
            self._settle: 10,
            self._release: 6,
            self._ask: 6,
            self._wait: 4,
            self._cordon: 3,
            self._adopt: 3,
        }
        for step in self._chance.choices(list(steps), list(steps.values()), k=STEPS):
            step()
        for request_id in self.request_ids:
            self._call("GET", f"explanations/{request_id}")
        self._call("GET", "resilience?scope=rack")
        self._call("POST", "drains", {"hosts": self._hosts[:2], "cordon": False})
        # The cursor is a time.
        self.answers.append(("the events", self._http.get("/v1/events").json()["items"]))
        return self

    def _call(self, method, path, body=None):
        response = self._http.request(method, f"/v1/{path}", json=body)
        assert response.status_code < 500, response.text
        answer = response.json() if response.content else {}
        self.answers.append((f"{method} {path} {body}", [response.status_code, answer]))
        return answer

    def _sometimes(self, share):
        return self._chance.random() < share

    def _define_fleet(self):
        pick = self._chance.choice
        for pool in ("ceph-0", "ceph-1"):
            self._call("PUT", f"pools/{pool}", {"inventory": {"disk_gb": pick([800, 5000])}})
        self._call("PUT", "quotas/shop", {"limits": {"vcpu": pick([30, 90]), "instances": 20}})
        for number in range(pick([4, 9, 16, 30])):
            cores = pick([16, 32, 64])
            inventory = {
                "vcpu": {"total": cores, "ratio": pick([1, 1, 1.5])},
                "memory_mb": {"total": cores * 2048, "reserved": 512},
            }
            inventory |= {"gpu": 2} if self._sometimes(0.2) else {}
            inventory |= {"disk_gb": 500} if self._sometimes(0.3) else {}
            attributes = {"zone": f"z{number % 2}", "rack": f"r{number % 6}", "cores": cores}
            attributes |= {
                "flags": pick([["aes"], ["aes", "avx2"]]),
                "kernel": pick(["5.4", "6.1"]),
            }
            attributes |= {"ssd": True} if self._sometimes(0.5) else {}
            host = {"inventory": inventory, "attributes": attributes}
            host |= {"pools": [f"ceph-{number % 2}"], "projects": ["bank"] * self._sometimes(0.1)}
            self._hosts.append(f"h{number:02}")
            self._call("PUT", f"hosts/{self._hosts[-1]}", host)

    def _resources(self):
        pick = self._chance.choice
        resources = {"vcpu": pick([0.5, 1, 2, 2, 4, 8, 24]), "memory_mb": pick([1024, 4096, 16384])}
        resources |= {"disk_gb": pick([20, 200])} if self._sometimes(0.4) else {}
        return resources | ({pick(["gpu", "gpu", "fpga"]): 1} if self._sometimes(0.08) else {})

    def _rule(self):
        one, other = self._chance.sample(_TESTS, 2)
        return self._chance.choice([one, one, one, {"not": one}, {"any": [one, other]}])

    def _spec(self):
        pick = self._chance.choice
        groups = self._chance.sample(_GROUPS, pick([0, 0, 1, 1, 2]))
        return {
            "project": pick(_PROJECTS),
            "resources": self._resources(),
            "constraints": [self._rule() for _ in range(pick([0, 0, 0, 1, 2]))],
            "preferences": [
                self._rule() | {"weight": pick([-30, 10, 80])} for _ in range(pick([0, 0, 1, 2]))
            ],
            "groups": list({group["name"]: group for group in groups}.values()),
            "strategy": pick([None, "spread", "pack"]),
        }

    def _new(self):
        count = self._chance.choice([1, 1, 1, 1, 2, 3, 6])
        ids = [f"vm-{len(self.answers)}-{number}" for number in range(count)]
        return self._spec() | {"instance_ids": ids}

    def _submit(self, request, timeout=50):
        self.request_ids.append(request_id := f"req-{len(self.request_ids)}")
        body = request | {"request_id": request_id}
        if not timeout:
            self._http.post("/v1/placements", json=body).raise_for_status()
        elif "selections" in self._call("POST", f"placements?timeout={timeout}", body):
            self._vms += [name for name in body["instance_ids"] if name not in self._vms]
            if "hold_s" in body or "action" in body:
                self._claims += [(name, request_id) for name in body["instance_ids"]]
        return request_id

    def _some_vms(self, count=1):
        return self._chance.sample(self._vms, count) if len(self._vms) >= count else ["unknown"]

    def _place(self):
        self._submit(self._new() | ({"hold_s": 3600} if self._sometimes(0.25) else {}))

    def _change(self):
        action = self._chance.choice(["move", "resize", "retry"])
        request = {"action": action, "instance_ids": self._some_vms(1 + self._sometimes(0.2))}
        if action == "resize":
            request["resources"] = self._resources()
        if action == "retry" and self._claims:
            name, claim = self._claims.pop()
            request |= {"instance_ids": [name], "claim": claim}
        self._submit(request | ({"constraints": [self._rule()]} if self._sometimes(0.3) else {}))

    def _settle(self):
        if self._claims:
            name, claim = self._claims.pop(0)
            verb = self._chance.choice(["confirm", "confirm", "abort"])
            self._call("POST", f"instances/{name}/{verb}", {"claim": claim})

    def _release(self):
        self._call("DELETE", f"instances/{self._some_vms()[0]}")

    def _cordon(self):
        verb = self._chance.choice(["cordon", "cordon", "uncordon"])
        self._call("POST", f"hosts/{self._chance.choice(self._hosts)}/{verb}")

    def _adopt(self):
        self._vms.append(name := f"adopted-{len(self.answers)}")
        vm = {"host": self._chance.choice(self._hosts), "resources": self._resources()}
        self._call("PUT", f"instances/{name}", vm)

    def _ask(self):
        self._call("POST", "plans", self._new())
        self._call("POST", self._chance.choice(["capacity", "capacity?by=zone"]), self._spec())

    def _wait(self):
        """A request waits for a cordoned host, and is cancelled unless the uncordon is enough."""
        host = self._chance.choice(self._hosts)
        self._call("POST", f"hosts/{host}/cordon")
        request = self._new() | {"constraints": [{"attribute": "host", "op": "=", "value": host}]}
        request_id = self._submit(request | {"wait_s": 3600}, timeout=0)
        wait_until(lambda: self._http.get(f"/v1/explanations/{request_id}").is_success)
        self._call("POST", f"hosts/{host}/uncordon")
        if self._http.post("/v1/plans", json=request).json()["outcome"].get("retryable"):
            self._call("DELETE", f"placements/{request_id}")
        self._call("GET", f"placements/{request_id}?timeout=50")
