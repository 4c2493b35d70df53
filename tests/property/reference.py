"""A slow, obvious scheduler: the contract in exact fractions and plain loops.

It imports nothing of the product. Hosts, pools and requests are the contract's JSON.
"""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache

from tests.property.operators import meets, texts

USUAL = ("vcpu", "memory_mb", "disk_gb")
HARD = ("anti-affinity", "affinity", "partition")
REASONS = ("never_fits", "hosts_unavailable", "no_capacity", "group_rule")
"""By how far a host got."""


@dataclass(frozen=True)
class State:
    hosts: dict
    pools: dict = field(default_factory=dict)
    quotas: dict = field(default_factory=dict)
    cordoned: frozenset = frozenset()
    stale: frozenset = frozenset()
    penalised: frozenset = frozenset()
    really_free: dict = field(default_factory=dict)
    """By host or pool, whose names differ, and then by resource."""
    max_builds: int | None = None
    rules: tuple = ()
    """The site's, in name order."""
    vms: tuple = ()
    """Each has instance_id, host, pools, project, resources, labels, groups and held."""


@cache
def exact(amount):
    return Fraction(str(amount))


def capacity(stock):
    return _capacity(stock["total"], stock.get("reserved", 0), stock.get("ratio", 1))


@cache
def _capacity(total, reserved, ratio):
    whole = (exact(total) - exact(reserved)) * exact(ratio)
    return Fraction(math.floor(whole * 1000), 1000)


def used(state, owner, resource):
    return sum(
        exact(vm["resources"][resource])
        for vm in state.vms
        if resource in vm["resources"] and vm["pools"].get(resource, vm["host"]) == owner
    )


def quota_used(state, project, resource):
    ours = [vm for vm in state.vms if vm["project"] == project]
    return sum(exact({**vm["resources"], "instances": 1}.get(resource, 0)) for vm in ours)


def takes(stock, amount, already):
    enforced = stock.get("enforced", True)
    if amount > exact(stock.get("max_unit", stock["total"] if enforced else amount)):
        return False
    return not enforced or already + amount <= capacity(stock)


def has_room(state, owner, resource, amount):
    return takes(owner["inventory"][resource], amount, used(state, owner["name"], resource))


def is_low(state, owner, resource):
    least = owner["inventory"].get(resource, {}).get("min_free", 0)
    return state.really_free.get(owner["name"], {}).get(resource, least) < least


def suppliers(state, host, resource):
    if resource in host["inventory"]:
        return [host]
    listed = [state.pools[name] for name in host.get("pools", ()) if name in state.pools]
    return [pool for pool in listed if resource in pool["inventory"]]


def pool_with_room(state, host, resource, amount):
    for pool in suppliers(state, host, resource):
        if has_room(state, pool, resource, amount) and not is_low(state, pool, resource):
            return pool["name"]
    return None


def needs(request):
    amounts = request["resources"]
    order = dict.fromkeys([*USUAL, *sorted(amounts)])
    return {name: exact(amounts[name]) for name in order if amounts.get(name)}


def attributes(host):
    return {**host.get("attributes", {}), "host": host["name"]}


def domain(host, group):
    values = texts(attributes(host).get(group["scope"], []))
    return values[0] if len(values) == 1 else None


def members(state, project, group):
    """The domain and the partition label of each member that is in a domain."""
    found = [
        (domain(state.hosts[vm["host"]], group), theirs.get("partition"))
        for vm in state.vms
        for theirs in vm["groups"]
        if (vm["project"], theirs["name"]) == (project, group["name"])
    ]
    return [(where, label) for where, label in found if where is not None]


def keeps_rule(state, project, group, host):
    everyone = members(state, project, group)
    here = [label for where, label in everyone if where == domain(host, group)]
    if group["policy"] == "anti-affinity":
        return len(here) < group.get("max_per_domain", 1)
    if group["policy"] == "affinity":
        return bool(here) or not everyone
    return all(label == group["partition"] for label in here)


def site_rules(state, request):
    """Those that bind a request."""
    facts = {"project": request["project"], "action": request.get("action", "place")}
    facts |= {f"labels.{name}": value for name, value in request.get("labels", {}).items()}
    amounts = dict.fromkeys((*USUAL, "gpu"), 0) | request["resources"]
    facts |= {f"resources.{name}": amount for name, amount in amounts.items()}
    return [rule for rule in state.rules if all(meets(test, facts) for test in rule["when"])]


def allows(rule, host):
    return all(meets(test, attributes(host)) for test in rule["require"])


def objections(state, request, host):
    """Each rule that refuses a host, in order, with the reason that it stands for."""
    name, project, wanted = host["name"], request["project"], needs(request)
    hard = [group for group in request["groups"] if group["policy"] in HARD]
    if host.get("projects") and project not in host["projects"]:
        yield "never_fits", "reserved for other projects"
    for rule in request["constraints"]:
        if not meets(rule, attributes(host)):
            yield "never_fits", rule
    for group in hard:
        if domain(host, group) is None:
            yield "never_fits", f"no single {group['scope']} for group {group['name']}"
    for rule in site_rules(state, request):
        if not allows(rule, host):
            yield "never_fits", f"rule {rule['name']}"
    for resource, amount in wanted.items():
        stocks = [owner["inventory"][resource] for owner in suppliers(state, host, resource)]
        if not any(takes(stock, amount, 0) for stock in stocks):
            yield "never_fits", resource
    if name in state.cordoned:
        yield "hosts_unavailable", "cordoned"
    if name in state.stale:
        yield "hosts_unavailable", "stale"
    for resource, amount in wanted.items():
        if resource in host["inventory"] and not has_room(state, host, resource, amount):
            yield "no_capacity", resource
    for resource, amount in wanted.items():
        if resource not in host["inventory"] and not pool_with_room(state, host, resource, amount):
            yield "no_capacity", resource
    for resource in wanted:
        if is_low(state, host, resource):
            yield "no_capacity", f"{resource} min_free"
    builds = sum(vm["held"] for vm in state.vms if vm["host"] == name)
    if "hold_s" in request and builds >= (state.max_builds or math.inf):
        yield "no_capacity", "unconfirmed builds"
    for group in hard:
        if not keeps_rule(state, project, group, host):
            scope = "" if group["scope"] == "host" else f" by {group['scope']}"
            yield "group_rule", f"{group['policy']} {group['name']}{scope}"


def verdicts(state, request):
    """For each host its first objection, or None."""
    return {n: next(objections(state, request, host), None) for n, host in state.hosts.items()}


def fitting(state, request):
    return [name for name, objection in verdicts(state, request).items() if objection is None]


def placed(state, request, instance_id, host):
    pools = {
        resource: pool_with_room(state, state.hosts[host], resource, amount)
        for resource, amount in needs(request).items()
        if resource not in state.hosts[host]["inventory"]
    }
    vm = {key: request[key] for key in ("project", "resources", "groups")}
    vm["labels"] = request.get("labels", {})
    vm |= {"instance_id": instance_id, "host": host, "pools": pools, "held": "hold_s" in request}
    return replace(state, vms=(*state.vms, vm))


def can_place(state, request, count):
    """Tries every host for every instance."""
    return not count or any(
        can_place(placed(state, request, "trial", host), request, count - 1)
        for host in fitting(state, request)
    )


def is_invalid(state, request):
    def rule(group):
        return group["policy"], group["scope"], group.get("max_per_domain", 1)

    return any(vm["instance_id"] in request["instance_ids"] for vm in state.vms) or any(
        (vm["project"], theirs["name"]) == (request["project"], ours["name"])
        and rule(theirs) != rule(ours)
        for vm in state.vms
        for theirs in vm["groups"]
        for ours in request["groups"]
    )


def is_over_quota(state, request):
    project, count = request["project"], len(request["instance_ids"])
    limits = state.quotas.get(project, {})
    return any(
        quota_used(state, project, resource) + count * amount > exact(limits[resource])
        for resource, amount in {**needs(request), "instances": 1}.items()
        if resource in limits
    )


def reasons(state, request):
    """The reasons for which a request may be refused: none if it must be placed.

    There are two only if some instances fit, since it then depends on the hosts that they got.
    """
    found = verdicts(state, request).values()
    if is_invalid(state, request):
        return {"invalid_request"}
    if found and all(objection and objection[0] == "never_fits" for objection in found):
        return {"never_fits"}
    if is_over_quota(state, request):
        return {"quota_exceeded"}
    if None not in found:
        return {max((why for why, _ in found), key=REASONS.index, default="hosts_unavailable")}
    fits = can_place(state, request, len(request["instance_ids"]))
    return set() if fits else {"no_capacity", "group_rule"}
