"""The ledger counts the VMs of each kind as the engine does, so that all who plan agree."""

import random

from conductor.service.planning import plan as dry_run
from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.mix import LONGEST_KIND
from scheduler_worker.ledger import instances
from scheduler_worker.ledger.connection import pack
from scheduler_worker.ledger.instances import Release
from scheduler_worker.ledger.maintenance import audit
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.worker.cycle import Progress
from tests.support.hardware import gpu, machine, node
from tests.support.shorthand import host, hosts, request


def mix(rig):
    return Mirror(rig.ledger).look().mix.commonest()


def test_it_follows_a_vm_from_its_placement_to_its_release(rig):
    rig.define(*hosts(2))
    rig.ask(request("a b", resources={"vcpu": 1}))
    rig.ask(request("a", action="resize", resources={"vcpu": 2.5}, request_id="grow"))
    rig.ask(request("b", action="move"))
    assert mix(rig) == {"0/0/vcpu/1000": 2}
    instances.settle(rig.ledger, "confirm", "a", "grow")
    assert (mix(rig), rig.drift()) == ({"0/0/vcpu/1000": 1, "0/0/vcpu/2500": 1}, [])
    instances.release(rig.ledger, [Release("a"), Release("b")])
    assert not rig.ledger.client.exists(rig.ledger.key("mix"), rig.ledger.key("commonest"))


def test_script_and_engine_spell_a_kind_alike(rig):
    odd, long = {"é": 1, "Z": 10**9, "a b": 1, "a": 0.001}, {"é" * (LONGEST_KIND // 2): 1}
    nodes = (node(n, memory_mb=8, pages={"2048": 2}) for n in (0, 1))
    rig.define(host("h1", **odd, **long), {"name": "h2"} | machine(*nodes))
    paged = {"resources": {"memory_mb": 4}, "numa": {"nodes": 2, "page_kb": 2048}}
    rig.ask(request("a", resources=odd), request("b", resources=long), request("c", **paged))
    assert mix(rig) == {
        "0/0/Z/1000000000000/a/1/a b/1000/é/1000": 1,
        "2/2048/memory_mb/4000": 1,
    }
    assert (len(take_snapshot(rig.ledger).allocations), rig.drift()) == (3, [])


def test_a_claim_that_loses_a_race_is_not_counted(rig):
    rig.define(host("h1", vcpu=2))
    jobs = rig.accept(request("late", resources={"vcpu": 2}))
    planned = rig.cycle.plan(jobs)
    rig.adopt({"first": {"host": "h1", "resources": {"vcpu": 1}}})
    rig.cycle.commit(planned, Progress([]))
    assert mix(rig) == {"0/0/vcpu/1000": 1}


def test_the_end_of_a_batch_reads_the_same_although_its_start_is_committed(rig):
    rig.define(host("h1"))
    rig.ask(request("old", resources={"vcpu": 1}))
    jobs = rig.accept(*(request(name, resources={"vcpu": 1}) for name in "ab"))
    start = rig.cycle.plan(jobs, at_first=1)
    world = rig.cycle.mirror._world
    rig.cycle.commit(start, Progress([]))
    assert instances.residents(rig.ledger, ["h1"]) == ["a", "old"]
    assert (world.mix.commonest(), world.residents(["h1"])) == ({"0/0/vcpu/1000": 2}, ["old"])


def test_the_audit_finds_wrong_counts_and_mends_them_although_vms_arrive(rig):
    rig.define(*hosts(1))
    rig.ask(request("a", resources={"vcpu": 1}))
    wrong = {"0/0/vcpu/1000": pack(5), "0/0/vcpu/7000": pack(1)}
    rig.ledger.client.hset(rig.ledger.key("mix"), mapping=wrong)
    snapshot, found = take_snapshot(rig.ledger), rig.drift()
    assert [each.repair for each in found] == ["set it to 1", "set it to 0"]
    rig.ask(request("b", resources={"vcpu": 1}))
    assert audit.repair(rig.ledger, snapshot, found) == 2
    assert (mix(rig), rig.drift()) == ({"0/0/vcpu/1000": 2}, [])


def test_a_batch_is_placed_as_a_dry_run_of_each_request_in_turn_predicts(rig):
    model = machine(node(0, vcpu=8), node(1, vcpu=9), devices=[gpu("a", 0), gpu("b", 1)])
    rig.define(*({"name": f"h{n}"} | model for n in range(6)))
    chance, spared = random.Random(0), 0
    for batch in range(5):
        world, bodies, predicted = Mirror(rig.ledger).look(), [], []
        for number in range(4):
            size = {"vcpu": chance.choice([1, 3, 4]), "gpu": chance.choice([0, 0.25, 1])}
            body = request(f"vm{batch}-{number}", resources=size, numa={}, strategy="least-waste")
            found = dry_run(Request(**body), world)
            Planner(world).plan(Request(**body))
            bodies.append(body)
            predicted.append(found["outcome"]["selections"])
            spared += "spared" in found["choices"][0]
        assert [event["selections"] for event in rig.ask(*bodies)] == predicted
    assert spared
