import pytest

HOSTS = {"busy": {"attributes": {"zone": "a"}}, "idle": {"attributes": {"zone": "b"}}}
LOAD = {"old": {"host": "busy", "resources": {"vcpu": 6}}}
IN_A = {"attribute": "zone", "op": "=", "value": "a", "weight": 1}


def test_scores_are_shares_from_0_to_1(make_world, plan):
    wishes = [IN_A | {"weight": 30}, {"attribute": "zone", "op": "exists", "weight": -10}]
    assert plan(make_world(HOSTS, LOAD), preferences=wishes)["scores"] == {
        "busy": {"preferences": 0.75, "strategy": 0.125},
        "idle": {"preferences": 0, "strategy": 0.875},
    }


@pytest.mark.parametrize(
    ("weights", "host"),
    [
        (None, "busy"),
        # The preference is worth 1 to `busy`, and the strategy 0.75 to `idle`.
        ({"strategy": 1.3}, "busy"),
        ({"strategy": 1.4}, "idle"),
        ({"preferences": 0.8}, "busy"),
        ({"preferences": 0.7}, "idle"),
        ({"preferences": 0}, "idle"),
        ({"preferences": 10**9, "strategy": 10**9}, "busy"),
    ],
)
def test_weights_trade_one_weigher_against_another(make_world, plan, weights, host):
    assert plan(make_world(HOSTS, LOAD, {"weights": weights}), preferences=[IN_A])["host"] == host


def test_with_no_weight_at_all_the_first_name_that_fits_wins(make_world, plan):
    world = make_world(HOSTS, LOAD, {"weights": {"strategy": 0}})
    assert plan(world)["host"] == "busy"
    assert plan(world, resources={"vcpu": 3})["host"] == "idle"


def test_a_request_overrides_the_cells_strategy(make_world, plan):
    world = make_world(HOSTS, LOAD, {"strategy": "pack"})
    assert (plan(world)["host"], plan(world, strategy="spread")["host"]) == ("busy", "idle")


def test_a_partition_stays_in_the_domains_that_it_has(make_world, plan):
    group = {"name": "g", "policy": "partition", "scope": "zone", "partition": "x"}
    world = make_world(HOSTS, {"old": LOAD["old"] | {"groups": [group]}})
    assert plan(world, groups=[group])["host"] == "busy"
