"""Plans on hosts with nodes, threads, pages and devices, judged by support/parts.py."""

from collections import Counter, defaultdict
from random import Random

import pytest

from conductor.files.import_data import ImportData
from conductor.service.importing import world_of
from scheduler_worker.contract import OperationSpec, Request, Rule
from scheduler_worker.engine.analysis.making_room import Adviser
from scheduler_worker.engine.analysis.steps import arrive
from scheduler_worker.engine.explain.outcome import Change
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.rulebook import Rulebook
from scheduler_worker.worker.rendering import render_outcome
from tests.property.test_rebalancing import keep_room_in_place_of, steps_of
from tests.support import parts
from tests.support.examples import examples
from tests.support.hardware import random_machine, random_vm
from tests.support.shorthand import rule

LICENSED = ["h0", "h1", "h2"]
RULE = Rule(name="os", when=[rule("labels.os", "w")], require=[rule("host", LICENSED, "in")])


class Books:
    """Each placement and move is asked for as a request, and checked before anything is freed."""

    def __init__(self, rng, vms, kept_share=0.1):
        kinds = [random_machine(rng) for _ in range(2)]
        self.hosts = {f"h{n}": {"name": f"h{n}", **rng.choice(kinds)} for n in range(5)}
        self.world = world_of(ImportData(hosts=list(self.hosts.values())), Policy(), 0)[0]
        self.asked, self.holds, self.used = {}, {}, defaultdict(Counter)
        for number in range(vms):
            body = self.body(rng, f"vm{number}") | {"strategy": rng.choice(["pack", "spread"])}
            if self.claim(f"vm{number}", body) and rng.random() < kept_share:
                keep_room_in_place_of(f"vm{number}", self.world)
        self.world.policy = Policy(rulebook=Rulebook([RULE]))

    def body(self, rng, name):
        resources, rules = random_vm(rng)
        labels = {"os": rng.choice("wlll")}
        self.asked[name] = {
            "instance_ids": [name],
            "resources": resources,
            "labels": labels,
        } | rules
        return self.asked[name]

    def claim(self, name, body):
        decision = Planner(self.world).plan(Request(**body))
        if decision.refusal:
            return False
        [selection], vm = render_outcome(decision)["selections"], self.asked[name]
        host, resources = selection["host"], vm["resources"]
        assert [*parts.misfits(self.hosts[host], vm, resources, selection)] == []
        holds = parts.held(resources, selection)
        holds.update({r: parts.milli(n) for r, n in parts.charged(vm, resources).items()})
        self.used[host] += holds
        assert not self.used[host] - parts.limits(self.hosts[host])
        self.holds[name, host] = holds
        return True

    def move(self, name, source, destination, _copies):
        body = {"instance_ids": [name], "action": "move"}
        assert self.claim(name, body | {"constraints": [rule("host", destination)]})
        assert destination in LICENSED or self.asked[name]["labels"]["os"] != "w"
        arrive(name, self.world)
        self.used[source] -= self.holds.pop((name, source))


@pytest.mark.parametrize("seed", range(examples(40)))
def test_every_prefix_of_a_rebalance_can_lie_on_the_hosts(seed):
    rng = Random(seed)
    books = Books(rng, rng.choice([12, 25]))
    spec = OperationSpec(kind="rebalance", goal=rng.choice(["balance", "consolidate"]))
    for step in steps_of(books.world, spec):
        books.move(*step.moves[0])
    assert steps_of(books.world, spec) == []


@pytest.mark.parametrize("seed", range(examples(20)))
def test_a_vm_can_lie_on_a_host_after_the_moves_of_its_remedy(seed):
    rng = Random(seed)
    books = Books(rng, 25)
    for name in (f"new{number}" for number in range(10)):
        body = books.body(rng, name)
        with books.world.trial():
            refusal = Adviser(books.world).plan(Request(**body)).refusal
        for remedy in refusal.remedies if refusal else ():
            if remedy.change is Change.MOVES:
                for move in remedy.value.moves:
                    books.move(*move)
                assert books.claim(name, body)
