"""Victims and reservations on hosts with nodes and devices, judged by support/parts.py."""

from collections import Counter
from random import Random

import pytest

from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.allocation import set_priority
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.reservations import hosts_of
from tests.property.test_rebalancing_hardware import Books
from tests.support import parts
from tests.support.examples import examples
from tests.support.hardware import random_vm


def refused(rng):
    """A crowded fleet, and a VM that would fit but for the others."""
    while True:
        books = Books(rng, 30, kept_share=0)
        books.world.policy = Policy()
        for _ in range(20):
            resources, rules = random_vm(rng)
            body = {"instance_ids": ["urgent"], "resources": resources, "priority": 1} | rules
            if hosts_with_room(books, body, books.asked) and not hosts_with_room(books, body, ()):
                return books, body | {"request_id": "r", "wait_s": 60}


def hosts_with_room(books, body, gone):
    def used(host):
        staying = (each for (vm, on), each in books.holds.items() if on == host and vm not in gone)
        return sum(staying, Counter())

    hosts = books.hosts.items()
    return [name for name, h in hosts if parts.has_room(h, used(name), body, body["resources"])]


@pytest.mark.parametrize("seed", range(examples(24)))
def test_victims_free_the_parts_that_are_needed_and_none_is_needless(seed):
    rng = Random(seed)
    books, body = refused(rng)
    world, eligible = books.world, {name for name, _ in books.holds if rng.random() < 0.8}
    for name in sorted(eligible):
        vm = {**world.instances[name]}
        set_priority(vm, 0, preemptible=True)
        world.set(name, vm)
    victims = set(Planner(world).plan(Request(**body, preempt=True), may_wait=True).keeping.victims)

    assert victims <= eligible
    assert bool(victims) == bool(hosts_with_room(books, body, eligible))
    assert bool(victims) == bool(hosts_with_room(books, body, victims))
    assert not any(hosts_with_room(books, body, victims - {name}) for name in victims)


@pytest.mark.parametrize("seed", range(examples(24)))
def test_no_later_vm_takes_the_parts_that_are_kept(seed):
    rng = Random(seed)
    books, body = refused(rng)
    request = Request(**body, reserve=True)
    [host] = hosts_of(
        Planner(books.world).plan(request, may_wait=True).keeping.reservation
    ).values()
    for name in [vm for vm, on in books.holds if on == host]:
        books.world.set(name, None)
        books.used[host] -= books.holds.pop((name, host))
        for later in (f"{name}-{n}" for n in range(3)):
            books.claim(later, books.body(rng, later))
    assert host in hosts_with_room(books, body, ())
    assert not Planner(books.world).plan(request, may_wait=True).refusal
