"""Judges a run from the outside, by the public contract alone. It imports nothing of the product.

The ordered events are replayed, and limits and hard group rules are checked after every claim. A
release, confirm or abort has no event, so it is replayed at the earliest point at which it can
have happened. A fault may hide in the moment that such a call took, but none is ever invented.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from tests.support import parts, victims
from tests.support.governance import Timeline, overstepped_bounds
from tests.support.parts import milli

SELECTED, FAILED, EXPIRED = "placement.selected", "placement.failed", "allocation.expired"
_UNTRIED = ("cancelled", "invalid_request")
"""A retry that fails for any other reason lets go of its VM."""


class Change(NamedTuple):
    after: int
    """How many events there were before the call began."""
    kind: str
    """`release`, `confirm` or `abort`."""
    instance_id: str
    claim: str | None = None


class Finding(NamedTuple):
    kind: str
    detail: str


@dataclass
class Record:
    hosts: list
    pools: list = field(default_factory=list)
    quotas: dict = field(default_factory=dict)
    """Limits by project."""
    requests: list = field(default_factory=list)
    """All that were accepted."""
    changes: list = field(default_factory=list)
    edits: list = field(default_factory=list)
    operations: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    """The outcomes that clients were given over HTTP."""
    events: list = field(default_factory=list)
    """/v1/events, from the first."""
    heard: list | None = None
    """What a subscriber received, if there was one."""
    instances: list | None = None
    """/v1/instances at the end, if it was read."""
    owners: list = field(default_factory=list)
    """The hosts, pools and quotas at the end."""


def check(record):
    """Everything that is wrong with a run."""
    return [*_outcomes(record), *_deliveries(record), *_priorities(record), *_Replay(record).run()]


def _priorities(record):
    yield from (Finding("wrong_victim", each) for each in victims.wrong_victims(record))
    yield from (Finding("leftover", each) for each in victims.leftovers(record))


def _outcomes(record):
    outcomes = defaultdict(list)
    for event in record.events:
        if event["type"] in (SELECTED, FAILED) and event["request_id"]:
            outcomes[event["request_id"]].append(event)
    for event in (*record.answers, *(record.heard or ())):
        if event["type"] in (SELECTED, FAILED) and event not in outcomes[event["request_id"]]:
            outcomes[event["request_id"]].append(event)
    for name in dict.fromkeys([*(each["request_id"] for each in record.requests), *outcomes]):
        if not outcomes[name]:
            yield Finding("lost_request", name)
        elif len(outcomes[name]) > 1:
            yield Finding("two_outcomes", f"{name}: {outcomes[name]}")


def _deliveries(record):
    listed = Counter(event["event_id"] for event in record.events)
    for event_id in (each for each, count in listed.items() if count > 1):
        yield Finding("repeated_event", event_id)
    for event in (*record.answers, *(record.heard or ())):
        if event["event_id"] not in listed:
            yield Finding("missing_event", f"not in the list of events: {event}")
    if record.heard is not None:
        heard = {event["event_id"] for event in record.heard}
        for event in record.events:
            if event["event_id"] not in heard:
                yield Finding("missing_event", f"never reached the subscriber: {event}")


class _Site(NamedTuple):
    host: str
    resources: dict
    pools: dict
    claim: str
    hardware: dict
    """The `numa` and `devices` that were asked for."""
    parts: Counter
    """What it holds of its host's nodes, threads, pages and devices."""


class _Vm(NamedTuple):
    project: str | None
    """None while an edit changes it."""
    groups: list
    sites: list
    """Two while it moves."""
    tried: tuple = ()
    """The hosts on which it failed to boot."""

    def charges(self):
        charges = Counter({("project", self.project, "instances"): milli(1)})
        for site in self.sites:
            charges |= {("host", site.host, part): amount for part, amount in site.parts.items()}
            for resource, amount in parts.charged(site.hardware, site.resources).items():
                pool = site.pools.get(resource)
                owner = ("pool", pool) if pool else ("host", site.host)
                for counter in ((*owner, resource), ("project", self.project, resource)):
                    charges[counter] = max(charges[counter], milli(amount))
        return charges


_GONE = _Vm(None, [], [])


class _Replay:
    def __init__(self, record):
        self.record, self.timeline = record, Timeline(record.edits)
        self.requests = {request["request_id"]: request for request in record.requests}
        self.operations = {each.spec["operation_id"]: each.spec for each in record.operations}
        self.hosts = {
            host["name"]: host | {"attributes": host.get("attributes", {}) | {"host": host["name"]}}
            for host in record.hosts
        }
        self.pools = {pool["name"]: pool for pool in record.pools}
        self.vms, self.used, self.members = {}, Counter(), defaultdict(dict)
        self.born, self.released, self.position = {}, set(), 0

    def run(self):
        record = self.record
        steps = [(each.after, 0, self.change, each) for each in record.changes]
        for each in record.edits:
            steps += [(each.after, 0, self.leave, each), (each.until, 1, self.join, each)]
        for each in record.operations:
            steps += [(each.after, 0, self.start, each), (each.until, 1, self.end, each)]
        steps += [(i, 2, self.event, each) for i, each in enumerate(record.events)]
        for self.position, _, step, subject in sorted(steps, key=lambda each: each[:2]):
            for kind, detail in step(subject) or ():
                yield Finding(kind, f"at event {self.position}: {detail}")
        if record.instances is not None:
            listed = {each["instance_id"]: each["host"] for each in record.instances}
            replayed = {name: vm.sites[0].host for name, vm in self.vms.items()}
            for name in sorted(listed.keys() | replayed.keys()):
                if (found := listed.get(name)) != (due := replayed.get(name)):
                    yield Finding("wrong_instance", f"{name} is on {found}, not {due}")

    def change(self, change):
        name, vm = change.instance_id, self.vms.get(change.instance_id)
        if change.kind == "release":
            self.released.add(name)
            self.put(name, None)
        elif vm and change.claim in (None, vm.sites[-1].claim):
            kept = vm.sites[-1:] if change.kind == "confirm" else vm.sites[:1]
            self.put(name, vm._replace(sites=kept))

    def leave(self, edit):
        """An edited VM leaves its project and groups as early as it may have, and joins as late."""
        if edit.kind == "instance" and (vm := self.vms.get(edit.name)):
            groups = [] if "groups" in edit.patch else vm.groups
            project = None if "project" in edit.patch else vm.project
            self.put(edit.name, vm._replace(project=project, groups=groups))

    def join(self, edit):
        if edit.kind == "instance" and (vm := self.vms.get(edit.name)):
            self.put(edit.name, vm._replace(project=edit.patch.get("project", vm.project)))

    def start(self, operation):
        """An evacuation aborts the moves towards its hosts, unless they are confirmed first."""
        if operation.spec["kind"] == "evacuation":
            confirmed = {each[2:] for each in self.record.changes if each.kind == "confirm"}
            for name, vm in list(self.vms.items()):
                last = vm.sites[-1]
                if last.host in operation.spec["hosts"] and (name, last.claim) not in confirmed:
                    self.put(name, vm._replace(sites=vm.sites[:1]))

    def end(self, operation):
        has_emptied = operation.is_finished and operation.spec["kind"] != "rebalance"
        for name, vm in self.vms.items() if has_emptied else ():
            if any(site.host in operation.spec["hosts"] for site in vm.sites):
                yield "operation", f"{operation.spec['operation_id']} finished, and left {name}"

    def event(self, event):
        if event["type"] == EXPIRED:
            self.put(event["instance_ids"][0], None)
        elif event["type"] == victims.PREEMPTED:
            for name in set(event["instance_ids"]) - self.released:
                if event["host"] not in (site.host for site in self.vms.get(name, _GONE).sites):
                    yield "wrong_victim", f"{name} is not on {event['host']}"
        elif event["type"] == FAILED:
            request = self.requests.get(event["request_id"], {})
            if request.get("action") == "retry" and event["reason"] not in _UNTRIED:
                for name in request["instance_ids"]:
                    self.put(name, None)
        elif event["type"] == SELECTED and event["request_id"] in self.requests:
            yield from self.selection(event, self.requests[event["request_id"]])
        elif event["type"] == SELECTED:
            yield from self.move_of_operation(event)

    def move_of_operation(self, event):
        name = event["request_id"].rpartition("-")[0]
        spec = self.operations[name]
        # A release is replayed early, so the move may really have come before it.
        live = [each for each in event["selections"] if each["instance_id"] not in self.released]
        request = {"action": "move", "instance_ids": [each["instance_id"] for each in live]}
        yield from self.selection(event | {"selections": live}, event | request)
        moves = [
            (vm.sites[1].claim, vm.sites[0].host, vm.sites[1].host)
            for vm in self.vms.values()
            if vm.sites[1:] and vm.sites[1].claim.startswith(f"{name}-")
        ]
        for claim, source, target in moves:
            is_new = claim == event["request_id"]
            # A rebalance keeps to its hosts, and the others leave theirs.
            hosts, stays = spec.get("hosts", self.hosts), spec["kind"] == "rebalance"
            if is_new and (source not in hosts or (target in hosts) != stays):
                yield "operation", f"{claim} moves a VM from {source} to {target}"
        yield from (("operation", f"{name}: {each}") for each in overstepped_bounds(spec, moves))

    def selection(self, event, request):
        names = [selection["instance_id"] for selection in event["selections"]]
        if sorted(names) != sorted(request["instance_ids"]):
            yield "wrong_instance", f"{request['request_id']} placed {names}"
        before = {name: self.vms[name].charges() for name in names if name in self.vms}
        for name, selection in zip(names, event["selections"], strict=True):
            yield from self.claim(name, selection, request)
        for name in filter(self.vms.get, names):
            vm = self.vms[name]
            # An edit may have overfilled a counter, and then no claim may add to it.
            for counter in vm.charges() - before.get(name, Counter()):
                if self.used[counter] > (limit := self.limit(*counter)):
                    yield "overcommit", f"{' '.join(counter)}: {self.used[counter]} > {limit} milli"
            for group in vm.groups:
                if not self.keeps_rule(self.members[vm.project, group["name"]], group):
                    yield "broken_group", f"{group['name']}, by {request['request_id']}"

    def claim(self, name, selection, request):
        old, action = self.vms.get(name), request.get("action", "place")
        if (old is None) != (action == "place"):
            yield "wrong_instance", f"{action} of {name}, which is {'live' if old else 'gone'}"
            return
        resources = (old.sites[0].resources if old else {}) | request.get("resources", {})
        hardware = old.sites[0].hardware if old else {}
        hardware = hardware | {key: request[key] for key in ("numa", "devices") if key in request}
        host, claim = self.hosts[selection["host"]], request["request_id"]
        held = parts.held(resources, selection) if parts.has_any(host) else Counter()
        site = _Site(host["name"], resources, selection["pools"], claim, hardware, held)
        for misfit in parts.misfits(host, hardware, resources, selection):
            yield "wrong_hardware", f"{name}, by {claim}, {misfit}"
        if action == "place":
            project = request.get("project", "default")
            self.born[name] = {"project": project, "labels": request.get("labels", {})}
            self.put(name, _Vm(project, request.get("groups", []), [site]))
        elif action == "retry":
            tried = (*old.tried, old.sites[0].host)
            if site.host in tried:
                yield "wrong_host", f"{name} is retried on {site.host}, where it has failed"
            self.put(name, old._replace(sites=[site], tried=tried))
        else:
            self.put(name, old._replace(sites=[*old.sites, site]))
        source = old.sites[0] if action in ("move", "resize") else None
        if not (source and source.host == site.host and self.vms[name].charges() == old.charges()):
            yield from self.admitted(name, action, source, site)

    def admitted(self, name, action, source, site):
        """Only a resize in which nothing grows is free of these."""
        targets = self.host(site.host)
        if all(each.get("cordoned") for each in targets):
            yield "wrong_host", f"{name} is put on {site.host}, which is cordoned"
        versions = self.timeline.versions("instance", name, self.born[name], self.position)
        vms = [each | {"action": action} for each in versions]
        sources = self.host(source.host) if source else [None]
        for rule in self.timeline.broken_rules(self.position, vms, sources, targets):
            yield "broken_rule", f"{rule}, by {site.claim} on {site.host}"

    def host(self, name):
        return self.timeline.versions("host", name, self.hosts[name], self.position)

    def limit(self, kind, name, resource):
        """In thousandths: the highest that it may have had."""
        if kind == "project":
            limit = self.record.quotas.get(name, {}).get(resource)
            return inf if limit is None else milli(limit)
        owners = self.host(name) if kind == "host" else [self.pools[name]]
        return max(parts.limits(each)[resource] for each in owners)

    def put(self, name, vm):
        if old := self.vms.pop(name, None):
            self.used.subtract(old.charges())
            for group in old.groups:
                del self.members[old.project, group["name"]][name]
        if vm:
            self.vms[name] = vm
            self.used.update(vm.charges())
            for group in vm.groups:
                scope = group.get("scope", "host")
                domains = {self.hosts[site.host]["attributes"].get(scope) for site in vm.sites}
                self.members[vm.project, group["name"]][name] = domains, group.get("partition")

    @staticmethod
    def keeps_rule(members, group):
        labels = defaultdict(list)
        for domains, label in members.values():
            for domain in domains:
                labels[domain].append(label)
        match group["policy"]:
            case "affinity":
                kept = any(len(each) == len(members) for each in labels.values())
            case "anti-affinity":
                kept = all(len(each) <= group.get("max_per_domain", 1) for each in labels.values())
            case "partition":
                kept = all(len(set(each)) == 1 for each in labels.values())
            case _:
                return True
        return kept and None not in labels
