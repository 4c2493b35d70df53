"""The adapter on a real cell, with a Nova that a test can change at any instant.

`make test-clouds` runs it on the real Nova.
"""

import pytest

from conductor.clouds.openstack.live.adapter import Adapter, Options
from conductor.clouds.openstack.live.cloud import Node, Server
from conductor.clouds.openstack.records import Hypervisor
from scheduler_worker.contract import Spec


class SmallCloud:
    """Each provider's UUID is its name."""

    default_zone = "nova"

    def __init__(self, hosts):
        self.hosts, self.servers, self.held, self.generation = hosts, {}, {}, 0
        self.shared, self.topologies = {}, {}
        self.while_reading = {}
        """What happens, once, just after a path is read."""

    def run(self, uuid, host, vcpus=1, **server):
        self.servers[uuid] = Server(host, **{"state": "active", "busy": False} | server)
        self.hold(uuid, {host: {"VCPU": vcpus}})

    def hold(self, consumer, allocations):
        self.held[consumer] = allocations
        self.generation += 1

    def placement(self, path):
        answer = self._answer(*path.split("/")[1:])
        self.while_reading.pop(path, lambda: None)()
        return answer

    def _answer(self, kind, name=None, _part=None):
        if kind == "allocations":
            held = self.held.get(name, {})
            return {kind: {provider: {"resources": each} for provider, each in held.items()}}
        if name is None:
            names = [*self.hosts, *self.shared]
            return {kind: [{"uuid": n, "name": n, "generation": self.generation} for n in names]}
        return {
            "inventories": {self.shared.get(name, "VCPU"): {"total": 8, "max_unit": 8}},
            "traits": ["MISC_SHARES_VIA_AGGREGATE"] * (name in self.shared),
            "aggregates": ["everything"],
            "allocations": {c: {"resources": a[name]} for c, a in self.held.items() if name in a},
        }

    def nodes(self):
        def hypervisor(name):
            return Hypervisor(hypervisor_hostname=name, numa_topology=self.topologies.get(name))

        return {name: Node(hypervisor(name), name, "cell1", False, False) for name in self.hosts}

    def aggregates(self):
        return []

    def groups(self):
        return set()

    def changed(self, since):
        return {name: vm for uuid, vm in self.servers.items() for name in (uuid, vm.migration)}

    def owner(self, consumer):
        return next((k for k, v in self.servers.items() if v.migration == consumer), consumer)

    def server(self, uuid):
        return self.servers.get(uuid)

    def describe(self, uuid, zones):
        return Spec(labels={"flavor": "small"})


@pytest.fixture
def nova():
    return SmallCloud([f"h{n}" for n in range(1, 7)])


@pytest.fixture
def adapter(cell, nova):
    """Its follower makes a pass only when asked."""
    made = Adapter(cell.client, nova, Options(shadow=False, interval_s=10, timeout_s=60))
    made.follower.catch_up = lambda _timeout_s: made.follower.follow()
    made.follower.follow()
    return made
