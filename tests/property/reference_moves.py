"""The reference's moves and resizes: a VM is placed again, and goes on holding what it has."""

from dataclasses import replace

from tests.property import reference


def find(state, request):
    return next(vm for vm in state.vms if vm["instance_id"] == request["instance_ids"][0])


def as_new(state, request):
    """The state without the VM, and the request that would place it afresh."""
    vm = find(state, request)
    others = replace(state, vms=tuple(each for each in state.vms if each is not vm))
    fresh = {key: vm[key] for key in ("project", "groups")} | {
        "resources": vm["resources"] | request.get("resources", {}),
        "constraints": request["constraints"],
    }
    return others, fresh


def objections(state, request, host):
    """As for a new VM, except that the VM never stands in its own way."""
    vm, (others, fresh) = find(state, request), as_new(state, request)
    if request["action"] == "move" and host["name"] == vm["host"]:
        yield "never_fits", "current host"
    # What it holds it may keep, even where the owner is overfull.
    for resource, held in vm["resources"].items():
        if reference.exact(fresh["resources"][resource]) <= reference.exact(held):
            others = without_use(others, vm["pools"].get(resource, vm["host"]), resource)
    home = state.hosts[vm["host"]]
    groups = [
        group
        for group in vm["groups"]
        if reference.domain(host, group) is None
        or reference.domain(host, group) != reference.domain(home, group)
    ]
    yield from reference.objections(others, fresh | {"groups": groups}, host)


def without_use(state, owner, resource):
    """The state in which an owner has nothing of a resource in use."""

    def relieved(vm):
        if vm["pools"].get(resource, vm["host"]) != owner:
            return vm
        return vm | {"resources": {r: n for r, n in vm["resources"].items() if r != resource}}

    return replace(state, vms=tuple(map(relieved, state.vms)))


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
