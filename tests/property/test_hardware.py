"""Nodes, threads, pages and devices on random hosts, against the rules in support/parts.py."""

from collections import Counter, defaultdict
from random import Random

import pytest

from conductor.files.import_data import ImportData
from conductor.service.importing import run_import, world_of
from scheduler_worker.contract import Host, Request
from scheduler_worker.engine.analysis.capacity import capacity
from scheduler_worker.engine.analysis.dry_run import dry_run
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.ledger import instances, owners
from scheduler_worker.ledger.connection import unpack
from scheduler_worker.worker.cycle import Progress
from scheduler_worker.worker.rendering import render_outcome
from tests.property.rig import WORKERS, Rig
from tests.support import parts
from tests.support.checker import Change, Record, check
from tests.support.examples import examples
from tests.support.hardware import random_amounts, random_machine, random_vm


def random_hosts(rng, count):
    return [{"name": f"h{number}", **random_machine(rng)} for number in range(count)]


def copies_placed(body, world):
    with world.trial():
        planner, count = Planner(world), 0
        while not planner.plan(Request(**body | {"instance_ids": [f"copy-{count}"]})).refusal:
            count += 1
    return count


@pytest.mark.parametrize("seed", range(examples(24)))
def test_a_host_fits_just_if_the_vm_can_lie_on_it(seed):
    rng = Random(seed)
    hosts = {each["name"]: each for each in random_hosts(rng, 5)}
    world = world_of(ImportData(hosts=list(hosts.values())), Policy(), 0)[0]
    used, live = defaultdict(Counter), []
    for number in range(30):
        resources, rules = random_vm(rng)
        strategy = rng.choice(["spread", "pack", "least-waste"])
        body = {
            "instance_ids": [f"vm-{number}"],
            "resources": resources,
            "strategy": strategy,
        } | rules
        decision, verdicts = dry_run(Request(**body), world)
        assert {each.host: not each.stopped_by for each in verdicts} == {
            name: parts.has_room(host, used[name], rules, resources) for name, host in hosts.items()
        }, body
        if decision.refusal:
            if_empty = any(parts.has_room(host, {}, rules, resources) for host in hosts.values())
            assert decision.refusal.reason == ("no_capacity" if if_empty else "never_fits"), body
            continue
        if number % 5 == 0:
            assert capacity(Request(**body), world).total[:2] == (copies_placed(body, world), True)

        [selection] = render_outcome(Planner(world).plan(Request(**body)))["selections"]
        name = selection["host"]
        assert [*parts.misfits(hosts[name], rules, resources, selection)] == []
        holds = parts.held(resources, selection)
        holds.update({r: parts.milli(n) for r, n in parts.charged(rules, resources).items()})
        used[name] += holds
        assert not used[name] - parts.limits(hosts[name])
        live.append((selection["instance_id"], name, holds))

        if rng.random() < 0.25:
            gone, name, holds = live.pop(rng.randrange(len(live)))
            world.set(gone, None)
            used[name] -= holds
        if rng.random() < 0.25:  # a host gains a node or, if it is empty, is replaced
            name = rng.choice(list(hosts))
            numa = [*hosts[name]["numa"], {"id": 10 + number, "cores": [], "pages": {}}]
            hosts[name] |= {"numa": numa} if used[name] else random_machine(rng)
            world.fleet.define({name: Host(**hosts[name])}, {})
            world.fleet.tick(0)


class Race:
    """Two workers that plan and commit in any order, and an upstream service that follows up."""

    def __init__(self, rig, rng):
        self.rig, self.rng, self.record = rig, rng, Record(random_hosts(rng, 4))
        self.settled, self.moving = [], []
        self.asked = {}
        run_import(rig.cell, ImportData(hosts=self.record.hosts), dry_run=False)

    def request(self):
        rng, name = self.rng, f"r{len(self.record.requests)}"
        if self.settled and rng.random() < 0.5:
            vm = self.settled.pop(rng.randrange(len(self.settled)))
            body = {"instance_ids": [vm], "action": rng.choice(["move", "resize", "resize"])}
            if body["action"] == "resize":
                resources, rules = self.asked[vm]
                changed = rng.sample(list(resources), rng.randint(1, 2))
                body["resources"] = random_amounts(
                    rng, rules.get("numa", {}).get("nodes", 1), changed
                )
        else:
            resources, rules = asked = random_vm(rng)
            ids = [f"{name}-{n}" for n in range(rng.choice([1, 1, 2]))]
            self.asked |= dict.fromkeys(ids, asked)
            body = {"instance_ids": ids, "resources": resources, "strategy": "pack"} | rules
        self.record.requests.append({"request_id": name, **body})
        self.rig.send([Request(**self.record.requests[-1]).canonical()], None)

    def work(self, worker):
        rig, cycle = self.rig, self.rig.cycles[worker]
        if worker not in rig.plans:
            return rig.plan(worker, 3)
        progress = Progress([])
        cycle.commit(rig.plans.pop(worker), progress)
        assert not any(item.disputed_hosts for item in progress.items)
        rig.send([item.body for item in progress.items], None)
        for event in map(unpack, progress.events):
            self.record.events.append(event)
            if event["action"] != "place" and "selections" in event:
                self.moving.append((*event["instance_ids"], event["request_id"]))
            elif event["action"] != "place" or "selections" in event:
                self.settled += event["instance_ids"]
        return None

    def follow_up(self):
        rng, after = self.rng, len(self.record.events)
        if self.moving:
            how, (vm, claim) = rng.choice(["confirm", "abort"]), self.moving.pop(0)
            instances.settle(self.rig.ledger, how, vm, claim)
            self.record.changes.append(Change(after, how, vm, claim))
            self.settled.append(vm)
        elif len(self.settled) > 3:
            vm = self.settled.pop(0)
            instances.release(self.rig.ledger, [instances.Release(vm)])
            self.record.changes.append(Change(after, "release", vm))


@pytest.mark.parametrize("seed", range(examples(12)))
def test_no_thread_page_or_device_is_held_twice_or_left_held(redis_server, seed):
    rig, rng = Rig(redis_server.url), Random(seed)
    race = Race(rig, rng)
    while len(race.record.requests) < 50 or rig.queue or rig.plans:
        for _ in range(rng.randrange(3) * (len(race.record.requests) < 50)):
            race.request()
        race.work(rng.choice(WORKERS))
        if rng.random() < 0.5:
            race.follow_up()
    assert any("selections" in event for event in race.record.events)
    assert check(race.record) == []
    instances.release(rig.ledger, [instances.Release(name) for name in race.asked])
    hosts = owners.read_all(rig.ledger, [f"host/{each['name']}" for each in race.record.hosts])
    assert [each.account.get("used") for each in hosts] == [None] * len(hosts)
    rig.ledger.close()
