"""No prefix of a plan breaks a rule, as the reference judges it; and a second plan is empty."""

from dataclasses import replace

from hypothesis import event, given, note, settings

from scheduler_worker.contract import OperationSpec
from scheduler_worker.engine.analysis import operations
from scheduler_worker.engine.analysis.steps import Step, Task
from tests.property import generators, reference
from tests.property.engine import fresh, plan
from tests.property.generators import seeds
from tests.property.reference_plans import after, after_a_remedy
from tests.support.examples import examples


def fleet_in_use(rng, crowding):
    """Some of its VMs were adopted, or came before the site's rules, so things stand broken."""
    catalogue = rng.sample(generators.GROUPS, 4)
    state = generators.fleet(rng, rng.randint(3, 7), catalogue)
    groups = catalogue if rng.random() < 0.5 else []
    for number in range(crowding * len(state.hosts)):
        state = generators.with_vm(rng, state, f"more{number}", groups)
    return replace(state, vms=tuple(vm | {"held": False} for vm in state.vms))


def some_as_waiting(rng, state):
    """To the reference these are VMs that never move, and to the engine room that is kept."""
    plain = [vm["instance_id"] for vm in state.vms if not vm["groups"]]
    return generators.subset(rng, plain, rng.choice([0, 0.3]))


def keep_room_in_place_of(name, world):
    vm = world.instances[name]
    place = {"instance_id": name, "project": vm["project"], "site": vm["site"]}
    fields = {"priority": 0, "order": len(world.reservations), "has_preempted": False}
    world.set(name, None)
    world.reserve(name, {"project": vm["project"], "places": [place], "victims": [], **fields})


def world_for(state, waiting):
    world = fresh(state)
    for name in sorted(waiting):
        keep_room_in_place_of(name, world)
    return world


def steps_of(world, spec):
    task = Task(spec, spec.hosts or world.fleet.hosts.names, list(world.instances))
    return [each for each in operations.plan(task, world) if isinstance(each, Step) and each.moves]


@settings(max_examples=examples(600))
@given(seeds)
def test_every_prefix_of_a_rebalance_keeps_the_rules_and_a_second_has_nothing_to_do(rng):
    state = fleet_in_use(rng, rng.choice([0, 1, 2]))
    spec = OperationSpec(
        kind="rebalance",
        goal=rng.choice(["balance", "consolidate"]),
        threshold=rng.choice([0, 5, 20]),
        copy_data=rng.random() < 0.4,
        keep=rng.sample(["rack", "zone"], rng.choice([0, 0, 0, 1])),
        skip=[vm["instance_id"] for vm in state.vms if rng.random() < 0.1],
        hosts=sorted(generators.subset(rng, state.hosts, rng.choice([0, 0, 0.8]))),
    )
    waiting = some_as_waiting(rng, state)
    note(f"{state}\n{spec!r}\n{waiting}")
    for step in steps_of(world_for(state, waiting), spec):
        event(" ".join(word for word in step.why.split()[:3] if word.isalpha()))
        keep = spec.keep if spec.copy_data else [*spec.keep, "pools"]
        state = after(state, [move[:3] for move in step.moves], keep)
        for name, source, destination, copies in step.moves:
            assert name not in spec.skip and (spec.copy_data or not copies)
            assert {source, destination} <= set(spec.hosts or state.hosts)
    assert steps_of(world_for(state, waiting), spec) == []


@settings(max_examples=examples(600))
@given(seeds)
def test_a_request_fits_after_the_moves_of_its_remedy(rng):
    state = replace(fleet_in_use(rng, 1), quotas={})
    request = generators.request(rng, ["a", "b"][: rng.choice([1, 1, 2])], [])
    request |= {"constraints": [], "resources": {"vcpu": rng.choice([3, 4, 6])}}
    waiting = some_as_waiting(rng, state)
    note(f"{state}\n{request}\n{waiting}")
    outcome, _ = plan(world_for(state, waiting), request)
    changes = [each["change"] for each in outcome.get("remedies", ())]
    for moves in (change["moves"] for change in changes if "moves" in change):
        event(f"{len(moves)} moves")
        state = after_a_remedy(state, moves)
        assert reference.can_place(state, request, len(request["instance_ids"]))
