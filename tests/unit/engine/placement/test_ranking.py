import numpy as np
import pytest

from scheduler_worker.engine.placement.ranking import best_rows


@pytest.mark.parametrize("strategy", ["spread", "pack"])
def test_a_vm_larger_than_its_cordoned_host_is_resized_onto_the_host_it_requires(
    make_world, plan, strategy
):
    hosts = {"h1": {"inventory": {"vcpu": 12}}, "h2": {}}
    world = make_world(hosts, {"vm": {"host": "h1", "resources": {"vcpu": 48}}}, cordons={"h1": ""})
    on_h2 = [{"attribute": "host", "op": "=", "value": "h2"}]
    fields = {"resources": {"vcpu": 4}, "constraints": on_h2, "strategy": strategy}
    assert plan(world, action="resize", **fields)["host"] == "h2"


@pytest.mark.parametrize("refused", [1, 90])
@pytest.mark.parametrize("score", [-5, 0, 1e9])
def test_no_score_admits_a_host_or_drops_one(make_world, refused, score):
    fits = np.arange(100) >= refused
    scores = np.where(fits, score, 1e20).astype(np.float32)
    for tiers in ({"a": scores}, {"a": scores, "b": scores}):
        assert best_rows(fits, tiers, make_world({}), 100) == list(range(refused, 100))
