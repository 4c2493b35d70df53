"""What changes to hosts cost: memory for their resource names, and work for the next decision."""

import tracemalloc

from scheduler_worker.contract import Host
from scheduler_worker.engine.rules import conditions

HOSTS = {f"h{number:04}": {} for number in range(2000)}
A_COLUMN = 37 * len(HOSTS)


def redefine(world, name, **fields):
    world.fleet.define({name: Host(name=name, **{"inventory": {"vcpu": 8}} | fields)}, {})
    world.fleet.tick(world.fleet.now)


def test_resource_names_that_nobody_asks_for_get_no_column(make_world, plan):
    world = make_world(HOSTS)
    tracemalloc.start()
    for turn in range(10):
        names = dict.fromkeys((f"r{turn}-{n}" for n in range(62)), 1)
        redefine(world, "h0000", inventory=names | {"vcpu": 8})
        world.fleet.charge({"host/h0001": {f"adopted-{name}": 1000 for name in names}})
        assert plan(world)["host"] == "h0001"
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20 * A_COLUMN
    assert len(world.fleet.hosts.resources) == 63


def test_a_resource_keeps_its_usage_while_no_host_lists_it(make_world, plan):
    world = make_world({"a": {}}, {"old": {"host": "a", "resources": {"gpu": 1}}})
    assert plan(world, resources={"gpu": 1})["reason"] == "never_fits"
    redefine(world, "a", inventory={"gpu": 1})
    assert plan(world, resources={"gpu": 1})["reason"] == "no_capacity"
    redefine(world, "a", inventory={"gpu": 2})
    assert plan(world, resources={"gpu": 1})["host"] == "a"


def test_after_a_change_only_new_values_are_tested(make_world, plan, monkeypatch):
    tested, predicate = [], conditions.predicate

    def counting(rule):
        return lambda value: tested.append(value) or predicate(rule)(value)

    monkeypatch.setattr(conditions, "predicate", counting)
    world, rules = make_world(HOSTS), [{"attribute": "host", "op": "glob", "value": "*-new"}]
    assert plan(world, constraints=rules)["reason"] == "never_fits"
    assert len(tested) == len(HOSTS)
    redefine(world, "h0007", attributes={"rack": "r1"})
    redefine(world, "h1000-new")
    assert plan(world, constraints=rules)["host"] == "h1000-new"
    assert tested[len(HOSTS) :] == ["h1000-new"]
