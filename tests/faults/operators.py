"""Two operators at work under the tenants' feet, who note when each change may have been made."""

import math
import time
from functools import partial
from itertools import count, cycle
from queue import SimpleQueue

from tests.faults.caller import PATIENCE_S, Caller
from tests.faults.load import HOSTS
from tests.faults.mishaps import LONGEST_PARTITION_S
from tests.support.checker import SELECTED, Change
from tests.support.governance import Edit, Operation
from tests.support.servers import wait_until


def _is(attribute, value):
    return [{"attribute": attribute, "op": "=", "value": value}]


_RULES = [
    {"when": _is("labels.os", "windows"), "require": _is("licence", "yes")},
    {"when": _is("project", "small"), "require": _is("zone", "z0")},
    {"when": _is("action", "retry"), "require": _is("licence", "yes")},
    {"keep": ["zone"]},
]
_HOST_PATCHES = [
    *({"attributes": {"licence": value}} for value in ("yes", None)),
    *({"inventory": {"memory_mb": {"total": total}}} for total in (16384, 32768, 32768)),
]
_INSTANCE_PATCHES = [
    *({"labels": {"os": name}} for name in ("windows", "linux")),
    {"groups": None},
    *({"project": name, "groups": None} for name in ("small", "default")),
]
_MOST_RULES, _MOST_LARGE_VMS, _MOST_TRIES, _PAUSE_S = 3, 12, 300, 0.15


class _Operator(Caller):
    def change(self, method, path, body, *edits):
        """Each of `edits` is a kind, a name and a patch."""
        after, failures = self.position(), self.failures
        status, answer = self.call(method, path, body)
        assert status in (200, 204) or (status == 404 and "hosts" not in path), (path, answer)
        is_unsure = self.failures > failures
        if status != 404 or is_unsure:
            until = math.inf if status == 404 else self.position()
            self.record.edits.extend([Edit(after, until, *each) for each in edits])
        if is_unsure:
            # A write that a partition holds must not arrive after the next one, and undo it.
            time.sleep(LONGEST_PARTITION_S)


class Editor(_Operator):
    """Adds and drops site rules, and patches hosts and running VMs."""

    def run(self, enough, tenants):
        rng, rules = self.rng, []
        for number in count():
            if number % 3 == 0:
                name, rule = f"rule-{number}", rng.choice(_RULES)
                self.change("PUT", f"rules/{name}", rule, ("rule", name, rule))
                rules.append(name)
                if len(rules) > _MOST_RULES:
                    name = rules.pop(0)
                    self.change("DELETE", f"rules/{name}", None, ("rule", name, None))
            elif number % 3 == 1:
                name, patch = rng.choice(HOSTS)["name"], rng.choice(_HOST_PATCHES)
                self.change("PATCH", f"hosts/{name}", patch, ("host", name, patch))
            elif live := [name for tenant in tenants for name in tenant.live.copy()]:
                name, patch = rng.choice(live), rng.choice(_INSTANCE_PATCHES)
                self.change("PATCH", f"instances/{name}", patch, ("instance", name, patch))
            if enough.wait(_PAUSE_S):
                return


class Drainer(_Operator):
    """Drains, rebalances, evacuates and makes room, in turn. It also carries out the moves."""

    def __init__(self, *args):
        super().__init__(*args)
        self.inbox, self._heard = SimpleQueue(), set()

    def run(self, enough):
        turns = cycle(
            [
                partial(self._empty, "drain"),
                self._rebalance,
                self._make_room,
                partial(self._empty, "evacuation"),
            ]
        )
        for number, turn in enumerate(turns):
            turn({"operation_id": f"op-{number}", "at_once": 3, "per_host": 2})
            if enough.wait(_PAUSE_S):
                return

    def _empty(self, kind, spec):
        hosts = self._some_hosts(2)
        self._cordon(hosts, True)
        self._operate(spec | {"kind": kind, "hosts": hosts})
        self._cordon(hosts, False)

    def _rebalance(self, spec):
        goal = self.rng.choice(["balance", "balance", "consolidate"])
        fields = {"kind": "rebalance", "goal": goal, "max_moves": 8}
        self._operate(spec | fields | {"hosts": self._some_hosts(24)})

    def _make_room(self, spec):
        """For more VMs of a whole host's memory than fit as it is."""
        name = f"{spec['operation_id']}.room"
        for size in range(1, _MOST_LARGE_VMS):
            request = {"request_id": name, "resources": {"memory_mb": 32768}}
            request["instance_ids"] = [f"vm-{name}-{n}" for n in range(size)]
            if "remedies" in (outcome := self.call("POST", "plans", request)[1]["outcome"]):
                break
        remedies = outcome.get("remedies", ())
        if not (hosts := next((r["reserve_on"] for r in remedies if "reserve_on" in r), None)):
            return
        request |= {"reserve": True, "reserve_on": hosts, "wait_s": 3600}
        self.record.requests.append(request)
        self.call("POST", "placements?timeout=0", request)
        wait_until(lambda: self.call("GET", f"explanations/{name}")[0] == 200, PATIENCE_S)
        self._operate(spec | {"kind": "rebalance", "goal": "room", "request_id": name})
        self.call("GET", f"placements/{name}?timeout=2")
        _, outcome = self.call("DELETE", f"placements/{name}")
        self.record.answers.append(outcome)
        for vm in request["instance_ids"] if outcome["type"] == SELECTED else ():
            self.record.changes.append(Change(self.position(), "release", vm))
            self.call("DELETE", f"instances/{vm}")

    def _some_hosts(self, count):
        return [host["name"] for host in self.rng.sample(HOSTS, count)]

    def _cordon(self, hosts, is_on):
        for name in hosts:
            edit = ("host", name, {"cordoned": is_on})
            self.change("POST", f"hosts/{name}/{'cordon' if is_on else 'uncordon'}", None, edit)

    def _operate(self, spec):
        after, path = self.position(), f"operations/{spec['operation_id']}"
        self.record.operations.append(Operation(after, math.inf, spec, False))
        status, answer = self.call("POST", "operations", spec)
        if status != 200:  # its request has been placed after all, or has no room kept
            assert status in (404, 409) and "request_id" in spec, answer
            self.record.operations.pop()
            return
        seen, deadline = None, math.inf
        while (found := self.call("GET", path)[1])["state"] == "running":
            # A request counts even if the tenants get its room first, but not without end.
            if (progress := (found["progressed"], min(found["requests"], _MOST_TRIES))) != seen:
                seen, deadline = progress, time.monotonic() + PATIENCE_S
            assert time.monotonic() < deadline, f"It is not carried on: {found}"
            if found["waiting_for"] == "room":
                self.call("DELETE", path)
            self._move()
            time.sleep(_PAUSE_S)
        is_finished = found["state"] == "finished"
        self.record.operations[-1] = Operation(after, self.position(), spec, is_finished)

    def _move(self):
        """Only those already heard of, so that several are under way at once."""
        for _ in range(self.inbox.qsize()):
            event = self.inbox.get()
            is_a_move = event["type"] == SELECTED and event["action"] == "move"
            if is_a_move and event["request_id"] not in self._heard:
                self._heard.add(event["request_id"])
                how = "abort" if self.rng.random() < 0.15 else "confirm"
                for name in event["instance_ids"]:
                    self.end_move(name, event["request_id"], how)
