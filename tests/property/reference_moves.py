"""The reference's moves and resizes: a VM is placed again, and goes on holding what it has."""

from dataclasses import replace

from tests.property import reference
from tests.property.operators import meets, texts

RESERVED = "reserved for other projects"


def find(state, request):
    return next(vm for vm in state.vms if vm["instance_id"] == request["instance_ids"][0])


def as_new(state, request):
    """The state without the VM, and the request that would place it afresh."""
    vm = find(state, request)
    others = replace(state, vms=tuple(each for each in state.vms if each is not vm))
    fresh = {key: vm[key] for key in ("project", "labels", "groups")} | {
        "action": request["action"],
        "resources": vm["resources"] | request.get("resources", {}),
        "constraints": request["constraints"],
    }
    return others, fresh


def objections(state, request, host):
    """As for a new VM, except that the VM never stands in its own way."""
    vm, (others, fresh) = find(state, request), as_new(state, request)
    if request["action"] == "move" and host["name"] == vm["host"]:
        yield "never_fits", "current host"
    if may_stay(state, request, host):
        return
    # What it holds it may keep, even where the owner is overfull.
    for resource, held in vm["resources"].items():
        if reference.exact(fresh["resources"][resource]) <= reference.exact(held):
            others = without_use(others, vm["pools"].get(resource, vm["host"]), resource)
            if pool := vm["pools"].get(resource):
                others = without_minimum(others, pool, resource)
    home = state.hosts[vm["host"]]
    groups = [
        group
        for group in vm["groups"]
        if reference.domain(host, group) is None
        or reference.domain(host, group) != reference.domain(home, group)
    ]
    keep = kept(state, request)
    if "pools" in keep:
        others = without_other_pools(others, vm)
    found = list(reference.objections(others, fresh | {"groups": groups}, host))
    # What is to be kept is checked straight after the constraints.
    early = [each for each in found if each[1] in (RESERVED, *request["constraints"])]
    yield from early
    for name, text in keep.items():
        if not keeps(state, vm, fresh, name, host):
            yield "never_fits", text
    yield from found[len(early) :]


def kept(state, request):
    """Each with the name of the rule: a site's, if it and the request ask for the same."""
    found = {name: f"keep {name}" for name in request["keep"]}
    for rule in reference.site_rules(state, as_new(state, request)[1]):
        found |= dict.fromkeys(rule["keep"], f"rule {rule['name']}")
    return found


def may_stay(state, request, host):
    vm, fresh = find(state, request), as_new(state, request)[1]
    before = reference.site_rules(state, fresh | {"resources": vm["resources"]})
    brought_in = [rule for rule in reference.site_rules(state, fresh) if rule not in before]
    return (
        request["action"] == "resize"
        and host["name"] == vm["host"]
        and all(new <= vm["resources"].get(r, 0) for r, new in request["resources"].items())
        and all(meets(rule, reference.attributes(host)) for rule in request["constraints"])
        and all(reference.allows(rule, host) for rule in brought_in)
    )


def keeps(state, vm, fresh, name, host):
    if name == "pools":
        return all(
            resource not in host["inventory"] and pool in host.get("pools", ())
            for resource, pool in vm["pools"].items()
            if fresh["resources"][resource]
        )
    here, there = (reference.attributes(each) for each in (state.hosts[vm["host"]], host))
    return set(texts(here.get(name, []))) == set(texts(there.get(name, [])))


def without_other_pools(state, vm):
    """The state in which no pool has what the VM holds, but the one that it draws that from."""

    def emptied(pool):
        stocks = pool["inventory"].items()
        kept = {
            r: each
            for r, each in stocks
            if not vm["resources"].get(r) or vm["pools"].get(r) == pool["name"]
        }
        return pool | {"inventory": kept}

    return replace(state, pools={name: emptied(pool) for name, pool in state.pools.items()})


def copies(vm, request, selection):
    """The data that does not stay where it is."""
    sizes = vm["resources"] | request.get("resources", {})
    return {
        resource: min(amount, sizes[resource])
        for resource, amount in vm["resources"].items()
        if min(amount, sizes[resource])
        and (resource == "disk_gb" or resource in vm["pools"] | selection["pools"])
        and vm["pools"].get(resource, vm["host"])
        != selection["pools"].get(resource, selection["host"])
    }


def without_use(state, owner, resource):
    """The state in which an owner has nothing of a resource in use."""

    def relieved(vm):
        if vm["pools"].get(resource, vm["host"]) != owner:
            return vm
        return vm | {"resources": {r: n for r, n in vm["resources"].items() if r != resource}}

    return replace(state, vms=tuple(map(relieved, state.vms)))


def without_minimum(state, pool, resource):
    free = {r: n for r, n in state.really_free.get(pool, {}).items() if r != resource}
    return replace(state, really_free=state.really_free | {pool: free})


def verdicts(state, request):
    return {n: next(objections(state, request, host), None) for n, host in state.hosts.items()}


def is_over_quota(state, request):
    """Only what grows is counted."""
    vm, (others, fresh) = find(state, request), as_new(state, request)
    return any(
        amount > reference.exact(vm["resources"].get(resource, 0))
        and reference.quota_used(others, vm["project"], resource) + amount > reference.exact(limit)
        for resource, limit in state.quotas.get(vm["project"], {}).items()
        if (amount := reference.needs(fresh).get(resource))
    )


def reason(state, request):
    """Why it is refused; None if it is placed."""
    found = verdicts(state, request).values()
    if all(objection and objection[0] == "never_fits" for objection in found):
        return "never_fits"
    if is_over_quota(state, request):
        return "quota_exceeded"
    return None if None in found else max((why for why, _ in found), key=reference.REASONS.index)
