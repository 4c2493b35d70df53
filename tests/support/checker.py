"""Judges a run from the outside, by the public contract alone. It imports nothing of the product.

The ordered events are replayed, and limits and hard group rules are checked after every claim. A
release, confirm or abort has no event, so it is replayed at the earliest point at which it can
have happened. A fault may hide in the moment that such a call took, but none is ever invented.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from math import floor
from typing import NamedTuple

SELECTED, FAILED, EXPIRED = "placement.selected", "placement.failed", "allocation.expired"
_UNTRIED = ("cancelled", "invalid_request")
"""A retry that fails for any other reason lets go of its VM."""


class Change(NamedTuple):
    after: int
    """How many events there were before the call began."""
    kind: str
    """`release`, `confirm` or `abort`."""
    instance_id: str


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
    answers: list = field(default_factory=list)
    """The outcomes that clients were given over HTTP."""
    events: list = field(default_factory=list)
    """/v1/events, from the first."""
    heard: list | None = None
    """What a subscriber received, if there was one."""
    instances: list | None = None
    """/v1/instances at the end, if it was read."""


def check(record):
    """Everything that is wrong with a run."""
    return [*_outcomes(record), *_deliveries(record), *_Replay(record).run()]


def _outcomes(record):
    outcomes = defaultdict(list)
    for event in record.events:
        if event["type"] in (SELECTED, FAILED):
            outcomes[event["request_id"]].append(event)
    for event in (*record.answers, *(record.heard or ())):
        if event["type"] in (SELECTED, FAILED) and event not in outcomes[event["request_id"]]:
            outcomes[event["request_id"]].append(event)
    for name in dict.fromkeys(request["request_id"] for request in record.requests):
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


class _Vm(NamedTuple):
    project: str
    groups: list
    sites: list
    """Two while it moves."""
    tried: tuple = ()
    """The hosts on which it failed to boot."""

    def charges(self):
        charges = Counter({("project", self.project, "instances"): _milli(1)})
        for site in self.sites:
            for resource, amount in site.resources.items():
                pool = site.pools.get(resource)
                owner = ("pool", pool) if pool else ("host", site.host)
                for counter in ((*owner, resource), ("project", self.project, resource)):
                    charges[counter] = max(charges[counter], _milli(amount))
        return charges


class _Replay:
    def __init__(self, record):
        self.record, self.limits = record, dict(_limits(record))
        self.requests = {request["request_id"]: request for request in record.requests}
        self.attributes = {
            host["name"]: {**host.get("attributes", {}), "host": host["name"]}
            for host in record.hosts
        }
        self.vms, self.used, self.members = {}, Counter(), defaultdict(dict)

    def run(self):
        steps = [(each.after, 0, self.change, each) for each in self.record.changes]
        steps += [(i, 1, self.event, each) for i, each in enumerate(self.record.events)]
        for position, _, step, subject in sorted(steps, key=lambda each: each[:2]):
            for kind, detail in step(subject):
                yield Finding(kind, f"at event {position}: {detail}")
        if self.record.instances is not None:
            listed = {each["instance_id"]: each["host"] for each in self.record.instances}
            replayed = {name: vm.sites[0].host for name, vm in self.vms.items()}
            for name in sorted(listed.keys() | replayed.keys()):
                if (found := listed.get(name)) != (due := replayed.get(name)):
                    yield Finding("wrong_instance", f"{name} is on {found}, not {due}")

    def change(self, change):
        if vm := self.vms.get(change.instance_id):
            kept = {"release": [], "confirm": vm.sites[-1:], "abort": vm.sites[:1]}[change.kind]
            self.put(change.instance_id, vm._replace(sites=kept) if kept else None)
        return ()  # it only frees room

    def event(self, event):
        if event["type"] == EXPIRED:
            self.put(event["instance_ids"][0], None)
        if event["type"] not in (SELECTED, FAILED):
            return
        request = self.requests.get(event["request_id"], {})
        if event["type"] == FAILED:
            if request.get("action") == "retry" and event["reason"] not in _UNTRIED:
                for name in request["instance_ids"]:
                    self.put(name, None)
            return
        names = [selection["instance_id"] for selection in event["selections"]]
        if sorted(names) != sorted(request["instance_ids"]):
            yield "wrong_instance", f"{request['request_id']} placed {names}"
        for name, selection in zip(names, event["selections"], strict=True):
            yield from self.claim(name, selection, request)
        for vm in filter(None, map(self.vms.get, names)):
            for counter in vm.charges():
                limit = self.limits.get(counter, None if counter[0] == "project" else 0)
                if limit is not None and self.used[counter] > limit:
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
        site = _Site(selection["host"], resources, selection["pools"])
        if action == "retry":
            tried = (*old.tried, old.sites[0].host)
            if site.host in tried:
                yield "wrong_host", f"{name} is retried on {site.host}, where it has failed"
            self.put(name, old._replace(sites=[site], tried=tried))
        elif old:
            self.put(name, old._replace(sites=[*old.sites, site]))
        else:
            self.put(
                name, _Vm(request.get("project", "default"), request.get("groups", []), [site])
            )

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
                domains = {self.attributes[site.host].get(scope) for site in vm.sites}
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


def _limits(record):
    """Each counter's limit in thousandths, or None if it is not enforced."""
    for kind, owners in (("host", record.hosts), ("pool", record.pools)):
        for owner in owners:
            for resource, stock in owner["inventory"].items():
                stock = stock if isinstance(stock, dict) else {"total": stock}
                usable = _milli(stock["total"]) - _milli(stock.get("reserved", 0))
                limit = floor(usable * Fraction(str(stock.get("ratio", 1))))
                yield (kind, owner["name"], resource), limit if stock.get("enforced", 1) else None
    for project, limits in record.quotas.items():
        for resource, limit in limits.items():
            yield ("project", project, resource), _milli(limit)


def _milli(amount):
    return round(amount * 1000)
