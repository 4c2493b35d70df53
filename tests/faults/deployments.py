"""The servers that a run can stand on, each with the faults that it is meant to survive."""

import time
from contextlib import ExitStack
from functools import partial
from typing import ClassVar

from scheduler_worker.bus.connect import request_queue
from tests.faults.clusters import RabbitCluster, ReplicatedRedis
from tests.faults.mishaps import LONGEST_PARTITION_S
from tests.faults.relay import Relay
from tests.support.servers import RedisServer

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


def _restart(server):
    server.kill()
    server.start()


DEPLOYMENTS = {"redis": Single, "sentinel": Replicated, "cluster": Clustered}
