"""What counting says is absorbed, planning finds room for."""

from collections import Counter
from random import Random

from scheduler_worker.contract.operations import OperationSpec
from scheduler_worker.engine.analysis.evacuation import evacuate
from scheduler_worker.engine.analysis.headroom import Headroom
from scheduler_worker.engine.analysis.steps import Step, Task
from tests.property import generators
from tests.property.engine import fresh

A_LOSS = OperationSpec(kind="evacuation", hosts=["any"])


def absorbs(world, host, vms):
    steps = list(evacuate(Task(A_LOSS, {host}, vms), world))
    return not any(isinstance(step, Step) and step.refusal for step in steps)


def test_counting_never_promises_more_than_planning_finds():
    seen = Counter()
    for seed in range(60):
        rng = Random(seed)
        state = generators.fleet(rng, rng.randint(4, 12), rng.sample(generators.GROUPS, 3))
        world = fresh(state)
        headroom = Headroom(world)
        for host in sorted({vm["host"] for vm in state.vms}):
            vms = [vm["instance_id"] for vm in state.vms if vm["host"] == host]
            seen[headroom.surely_absorbs({host}, vms), absorbs(world, host, vms)] += 1
    assert seen.keys() == {(True, True), (False, True), (False, False)}
