"""Two operators at work under the tenants' feet, who note when each change may have been made."""

import math
import time
from itertools import count
from queue import SimpleQueue

from tests.faults.caller import PATIENCE_S, Caller
from tests.faults.load import HOSTS
from tests.faults.mishaps import LONGEST_PARTITION_S
from tests.support.checker import SELECTED
from tests.support.governance import Edit, Operation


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
_MOST_RULES, _PAUSE_S = 3, 0.15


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
    """Drains and evacuates a few hosts at a time. It is also the service that makes the moves."""

    def __init__(self, *args):
        super().__init__(*args)
        self.inbox, self._heard = SimpleQueue(), set()

    def run(self, enough):
        for number in count():
            hosts = [host["name"] for host in self.rng.sample(HOSTS, 2)]
            spec = {"operation_id": f"op-{number}", "kind": ("drain", "evacuation")[number % 2]}
            self._cordon(hosts, True)
            self._operate(spec | {"hosts": hosts, "at_once": 3, "per_host": 2})
            self._cordon(hosts, False)
            if enough.wait(_PAUSE_S):
                return

    def _cordon(self, hosts, is_on):
        for name in hosts:
            edit = ("host", name, {"cordoned": is_on})
            self.change("POST", f"hosts/{name}/{'cordon' if is_on else 'uncordon'}", None, edit)

    def _operate(self, spec):
        after, path = self.position(), f"operations/{spec['operation_id']}"
        self.record.operations.append(Operation(after, math.inf, spec, False))
        self.change("POST", "operations", spec)
        seen, deadline = None, math.inf
        while (found := self.call("GET", path)[1])["state"] == "running":
            if found["progressed"] != seen:
                seen, deadline = found["progressed"], time.monotonic() + PATIENCE_S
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
            if event["type"] == SELECTED and event["request_id"] not in self._heard:
                self._heard.add(event["request_id"])
                how = "abort" if self.rng.random() < 0.15 else "confirm"
                for name in event["instance_ids"]:
                    self.end_move(name, event["request_id"], how)
