"""Victims and reservations, judged by the reference."""

from dataclasses import replace

from hypothesis import event, given, note, settings

from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.placement.precedence import Precedence
from scheduler_worker.engine.state.allocation import set_priority
from scheduler_worker.engine.state.reservations import hosts_of
from tests.property import generators, reference
from tests.property.engine import fresh
from tests.property.generators import seeds
from tests.support.examples import examples

PRIORITY = 3


def crowded(rng, counts):
    """A fleet with little room left, and a request that only its VMs stand in the way of."""
    while True:
        catalogue = rng.sample(generators.GROUPS, 3)
        state = replace(generators.fleet(rng, rng.choice([1, 2, 3]), catalogue), max_builds=None)
        request = generators.request(rng, [f"vm{n}" for n in range(rng.choice(counts))], catalogue)
        if reference.is_invalid(state, request) or not fits_without(names(state), state, request):
            continue
        for number in range(12):
            state = generators.with_vm(rng, state, f"more{number}", catalogue)
        if not fits_without((), state, request):
            note(f"{state}\n{request}")
            return state, request


def names(state):
    return [vm["instance_id"] for vm in state.vms]


def keeping(state, request, ranks, **fields):
    world = fresh(state)
    for name, (priority, preemptible) in ranks.items():
        vm = {**world.instances[name], "revision": 1}
        set_priority(vm, priority, preemptible)
        world.set(name, vm)
    asked = Request(**request, request_id="r", priority=PRIORITY, wait_s=60, **fields)
    decision = Planner(world).plan(asked, may_wait=True)
    if decision.keeping.reservation:
        again = Precedence(asked, world).keeping(decision.demands)
        assert not again.is_change, "it would be renewed for ever"
    return decision.keeping


def fits_without(gone, state, request):
    rest = tuple(vm for vm in state.vms if vm["instance_id"] not in gone)
    return reference.can_place(replace(state, vms=rest), request, len(request["instance_ids"]))


@settings(max_examples=examples(120))
@given(seeds)
def test_victims_make_room_for_the_whole_request_and_none_is_needless(rng):
    state, request = crowded(rng, [1, 1, 2, 3])
    ranks = {n: (rng.choice([-5, 0, 0, 1, 2, 2, 3]), rng.random() < 0.9) for n in names(state)}
    note(ranks)
    eligible = {name for name, (priority, may) in ranks.items() if may and priority < PRIORITY}
    victims = set(keeping(state, request, ranks, preempt=True).victims)
    event(f"{min(len(victims), 4)} victims")

    assert victims <= eligible
    if reference.is_over_quota(state, request):
        assert not victims
    elif victims:
        assert fits_without(victims, state, request)
        assert not any(fits_without(victims - {name}, state, request) for name in victims)
    # It would not stop a whole affinity group, just to start that group again elsewhere.
    is_bound = any(group["policy"] == "affinity" for group in request["groups"])
    if len(request["instance_ids"]) == 1 and not (
        is_bound or reference.is_over_quota(state, request)
    ):
        top = max((ranks[name][0] for name in victims), default=PRIORITY)
        less_important = {name for name in eligible if ranks[name][0] < top}
        assert not fits_without(less_important, state, request)


@settings(max_examples=examples(40))
@given(seeds)
def test_room_is_kept_only_where_the_request_could_go_if_the_vms_there_left(rng):
    state, request = crowded(rng, [1, 2, 3])
    reservation = keeping(state, request, {}, reserve=True).reservation
    event("reserved" if reservation else "not reserved")
    if reference.is_over_quota(state, request):
        assert not reservation
    elif reservation:
        in_name_only = tuple(vm | {"resources": {}, "pools": {}} for vm in state.vms)
        emptied = replace(state, vms=in_name_only)
        assert list(hosts_of(reservation)) == request["instance_ids"]
        for name, host in hosts_of(reservation).items():
            assert not next(reference.objections(emptied, request, state.hosts[host]), None)
            emptied = reference.placed(emptied, request, name, host)
    elif len(request["instance_ids"]) == 1:
        assert request["groups"]
