"""The engine moves and resizes as the reference does."""

from dataclasses import replace

from hypothesis import event, given, note, settings

from tests.property import generators, reference_moves
from tests.property.engine import fresh, plan
from tests.property.generators import seeds
from tests.property.test_decisions import rule_name
from tests.support.examples import examples


def case(rng):
    """A fleet in use, some of whose hosts have since shrunk, and a move or resize of one VM."""
    catalogue = rng.sample(generators.GROUPS, 4)
    while not (state := generators.fleet(rng, rng.randint(2, 6), catalogue)).vms:
        pass
    vm = rng.choice(state.vms)
    if rng.random() < 0.3:
        home = state.hosts[vm["host"]]
        shrunk = home | {"inventory": home["inventory"] | {"vcpu": {"total": 1}}}
        state = replace(state, hosts=state.hosts | {vm["host"]: shrunk})
    request = {
        "instance_ids": [vm["instance_id"]],
        "action": rng.choice(["move", "resize"]),
        "constraints": [generators.constraint(rng) for _ in range(rng.choice([0, 0, 1]))],
        "strategy": rng.choice(["spread", "pack", "least-waste"]),
        "keep": rng.sample(["pools", "rack", "zone", "host"], rng.choice([0, 0, 1, 2])),
    }
    if request["action"] == "resize":
        request["resources"] = generators.resources(rng) | {"vcpu": rng.choice([0.1, 0.5, 1, 3])}
    return state, request


@settings(max_examples=examples(500))
@given(seeds)
def test_a_move_or_resize_gets_the_same_verdicts_and_reason(rng):
    state, request = case(rng)
    note(f"{state}\n{request}")
    outcome, hosts = plan(fresh(state), request)
    event(f"{request['action']} {outcome.get('reason', 'selected')}")
    rules = {n: rule_name(each) for n, each in reference_moves.verdicts(state, request).items()}
    assert {name: verdict["rule"] for name, verdict in hosts.items()} == rules
    assert outcome.get("reason") == reference_moves.reason(state, request)
    for selection in outcome.get("selections", ()):
        assert rules[selection["host"]] is None
        vm = reference_moves.find(state, request)
        assert selection["from_host"] == vm["host"]
        assert selection["copies"] == reference_moves.copies(vm, request, selection)
        if "pools" in reference_moves.kept(state, request):
            assert not selection["copies"].keys() & vm["pools"].keys()
        if rules[vm["host"]] is None and not (state.penalised or state.rules or vm["groups"]):
            assert selection["host"] == vm["host"]
    assert all(0 <= score <= 1 for each in hosts.values() for score in each["scores"].values())
