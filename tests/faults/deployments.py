"""The servers that a run can stand on, each with the faults that it is meant to survive."""

import time
from contextlib import ExitStack
from functools import partial
from typing import ClassVar

from scheduler_worker.bus.connect import request_queue
from tests.faults.clusters import RabbitCluster, ReplicatedRedis
from tests.faults.mishaps import LONGEST_PARTITION_S
from tests.faults.neighbours import Neighbour
from tests.faults.relay import Relay
from tests.faults.shards import RedisCluster
from tests.support.servers import RabbitServer, RedisServer

_SHORT_OF_A_FAILOVER_S = 0.8


class Deployment(ExitStack):
    settings: ClassVar = {}

    def relays(self):
        """A network of its own for one process: a list of relays for `ledger` and `broker`."""
        servers = {"ledger": [self.ledger], "broker": self.brokers}
        return {to: [self.enter_context(Relay(s)) for s in each] for to, each in servers.items()}

    def faults(self, mishaps):
        """Its faults for each hundred of a run, by kind."""
        raise NotImplementedError

    def findings(self):
        """Its own, once the run is over."""
        return []


class Single(Deployment):
    """One Redis, which without `rabbit` is the broker too."""

    def __init__(self, folder, rabbit=None):
        super().__init__()
        # Under `everysec`, Redis may answer before it has written while the disk is busy.
        self.ledger = self.enter_context(RedisServer(folder / "redis", "--appendfsync", "always"))
        self.broker = rabbit or self.ledger
        self.brokers = [self.broker]

    def faults(self, mishaps):
        return [
            ("ledger killed", partial(_restart, self.ledger)),
            ("broker killed", partial(_restart, self.broker)),
        ]


class Clustered(Single):
    """One Redis, and three RabbitMQ nodes."""

    def __init__(self, folder):
        super().__init__(folder)
        self.broker = self.enter_context(RabbitCluster(folder))
        self.brokers = self.broker.nodes

    def faults(self, mishaps):
        return [
            ("ledger killed", partial(_restart, self.ledger)),
            *[("RabbitMQ queue's leader killed", partial(self._kill_leader, mishaps))] * 2,
        ]

    def _kill_leader(self, mishaps):
        leader = self.broker.leader(request_queue(mishaps.cell.settings.cell))
        leader.kill()
        mishaps.wait_for_progress("with two nodes of three")
        leader.start()


class Replicated(Deployment):
    """Redis under Sentinel, as the ledger and the broker."""

    settings: ClassVar = {"wait_replicas": 1}

    def __init__(self, folder):
        super().__init__()
        self.ledger = self.broker = self.enter_context(ReplicatedRedis(folder))

    def relays(self):
        return {}  # Sentinel gives every process the same address

    def faults(self, mishaps):
        return [
            *[("failover: primary killed", partial(self._kill_primary, mishaps))] * 2,
            *[("failover: primary cut off", partial(self._isolate_primary, mishaps))] * 2,
            *[("partition: primary from replicas", partial(self._cut, mishaps, "replica"))] * 4,
            *[("partition: all processes from Redis", partial(self._cut, mishaps, "client"))] * 4,
        ]

    def _kill_primary(self, mishaps):
        """It dies with writes that no replica has."""
        old = self.ledger.primary
        with old.relay.silent("replica"):
            time.sleep(mishaps.rng.uniform(0, _SHORT_OF_A_FAILOVER_S))
            old.kill()
            old.relay.hang_up()
        new = self.ledger.wait_for_successor(old)
        self.ledger.start(old, new)
        mishaps.wait_for_progress("after a failover")
        self.ledger.wait_until_whole()

    def _isolate_primary(self, mishaps):
        """It lives on, and takes writes from those that have not heard of its successor."""
        old = self.ledger.primary
        with old.relay.silent("replica", "sentinel"):
            new = self.ledger.wait_for_successor(old)
            mishaps.wait_for_progress("while the old primary still answers")
            old.kill()
            old.relay.hang_up()
        self.ledger.start(old, new)
        self.ledger.wait_until_whole()

    def _cut(self, mishaps, peer):
        with self.ledger.primary.relay.silent(peer):
            time.sleep(mishaps.rng.uniform(0.1, LONGEST_PARTITION_S))


class Sharded(Deployment):
    """RabbitMQ, and a Redis Cluster of three shards, each with a replica and another cell."""

    settings: ClassVar = {"wait_replicas": 1}

    def __init__(self, folder):
        super().__init__()
        self.broker = self.enter_context(RabbitServer(folder / "rabbit"))
        self.ledger = self.enter_context(RedisCluster(folder))
        options = {"broker_url": self.broker.url, "resend_after_s": 1, **self.settings}
        self._neighbours = [
            self.enter_context(Neighbour(self.ledger.url, folder, cell=name, **options))
            for name in [self.ledger.name_on(node, "next-") for node in self.ledger.primaries]
        ]

    def relays(self):
        return {
            "broker": [self.enter_context(Relay(self.broker))]
        }  # nodes give their own addresses

    def faults(self, mishaps):
        return [
            *[("failover: shard's primary killed", partial(self._kill_primary, mishaps))] * 2,
            *[("slot moved", partial(self._move_slot, mishaps))] * 2,
            ("primary killed with its slot half moved", partial(self._break_move, mishaps)),
        ]

    def findings(self):
        return [finding for neighbour in self._neighbours for finding in neighbour.findings()]

    def _kill_primary(self, mishaps):
        self.ledger.kill_primary(mishaps.cell.settings.cell)
        self.ledger.wait_until_whole()
        mishaps.wait_for_progress("after a failover")
        self._wait_for_neighbours()

    def _move_slot(self, mishaps):
        with self.ledger.half_moved(*self._next_move(mishaps)):
            time.sleep(mishaps.rng.uniform(0.1, LONGEST_PARTITION_S))
            self._wait_for_neighbours()
        mishaps.wait_for_progress("after its slot has moved")

    def _break_move(self, mishaps):
        """The replica that takes over has half of the keys, and does not know why."""
        cell, target = self._next_move(mishaps)
        self.ledger.begin_move(cell, target)
        self.ledger.move_keys(cell, target, 0.5)
        self.ledger.kill_primary(cell)
        self._wait_for_neighbours()
        time.sleep(LONGEST_PARTITION_S)
        self.ledger.fix()
        mishaps.wait_for_progress("after the cluster was fixed")

    def _next_move(self, mishaps):
        cell = mishaps.cell.settings.cell
        owner = self.ledger.owner(cell)
        return cell, mishaps.rng.choice([n for n in self.ledger.primaries if n is not owner])

    def _wait_for_neighbours(self):
        for neighbour in self._neighbours:
            neighbour.wait_for_progress()


def _restart(server):
    server.kill()
    server.start()


DEPLOYMENTS = {"redis": Single, "sentinel": Replicated, "cluster": Clustered, "shards": Sharded}
