"""The reference's judgement of a plan: each move is checked with both of its ends charged."""

from dataclasses import replace
from itertools import takewhile

from tests.property import reference, reference_moves


def after_a_remedy(state, moves):
    left = [(move["instance_id"], move["from"], move["to"]) for move in moves]
    while left:
        together = _bound_to_the_first(state, left)
        state, left = after(state, left[:together], []), left[together:]
    return state


def after(state, moves, keep):
    """Checks each move of one step, while the others of that step still hold their old room."""
    names = [name for name, _, _ in moves]
    old = {vm["instance_id"]: vm for vm in state.vms}
    arrived = {}
    for name, source, destination in moves:
        vm = old[name]
        assert vm["host"] == source
        assert source not in state.cordoned | state.stale
        others = [
            each | {"groups": []} if n in names else each for n, each in old.items() if n != name
        ]
        ahead = [_on_its_host_only(each) for each in arrived.values()]
        now = replace(state, vms=(vm, *others, *ahead))
        request = {"instance_ids": [name], "action": "move", "constraints": [], "keep": keep}
        assert not list(reference_moves.objections(now, request, state.hosts[destination]))
        arrived[name] = vm | {"host": destination, "pools": _pools(state, vm, destination)}
    return replace(state, vms=tuple((old | arrived).values()))


def _on_its_host_only(vm):
    own = {name: amount for name, amount in vm["resources"].items() if name not in vm["pools"]}
    return vm | {"instance_id": f"{vm['instance_id']} arriving", "resources": own}


def _pools(state, vm, name):
    host, found = state.hosts[name], {}
    for resource, amount in reference.needs(vm).items():
        if resource not in host["inventory"]:
            stays = (own := vm["pools"].get(resource)) in host["pools"]
            found[resource] = (
                own if stays else reference.pool_with_room(state, host, resource, amount)
            )
    return found


def _bound_to_the_first(state, moves):
    """How many of these moves are one step, because affinity keeps their VMs on one host."""

    def bonds(name):
        vm = reference_moves.find(state, {"instance_ids": [name]})
        return {(vm["project"], g["name"]) for g in vm["groups"] if g["name"] == "affinity-host"}

    first = bonds(moves[0][0])
    return max(1, len(list(takewhile(lambda move: first & bonds(move[0]), moves))))
