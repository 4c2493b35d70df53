"""Room that is kept for one member of a group, as the next member sees it."""

import pytest

from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.reservations import hosts_of
from tests.support.shorthand import group, request


@pytest.mark.parametrize("strategy", ["spread", "pack", "least-waste"])
def test_an_affinity_group_reserves_in_one_domain_and_is_not_counted_as_vms(make_world, strategy):
    racks = {"a1": "a", "a2": "a", "b1": "b"}
    world = make_world(
        {name: {"attributes": {"rack": rack}} for name, rack in racks.items()},
        {name: {"host": name, "resources": {"vcpu": 6 if name == "a2" else 4}} for name in racks},
    )
    before, planner = world.mix.commonest(), Planner(world)
    fields = {"resources": {"vcpu": 8}, "groups": [group("affinity", scope="rack")]}
    kept = {}
    for name in ("first", "second"):
        body = request(name, reserve=True, wait_s=60, strategy=strategy, **fields)
        decision = planner.plan(Request.model_validate(body), may_wait=True)
        kept |= hosts_of(decision.keeping.reservation)
    assert kept == {"first": "a1", "second": "a2"}
    assert world.mix.commonest() == before
