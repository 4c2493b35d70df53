"""The faults that lose no data, so that every promise must hold through them."""

import json
import signal
import time
from collections import Counter
from functools import partial

import msgpack
from kombu import Queue

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.bus.connect import connect, request_queue
from tests.faults.halting import CONDUCTOR_STEPS, WORKER_STEPS, restart_to_halt
from tests.support.servers import wait_until

_PAST_EVERY_TIMEOUT_S = 11
"""The longest is the ten seconds after which a silent worker is off the roll."""


def purge_queue(settings):
    with connect(settings) as connection:
        Queue(request_queue(settings.cell)).bind(connection.default_channel).purge()


class Mishaps:
    def __init__(self, cell, ledger_server, broker_server, tenants, rng):
        self.cell, self.tenants, self.rng = cell, tenants, rng
        self.ledger_server, self.broker_server = ledger_server, broker_server
        self.counts = Counter()

    def plan(self, kills):
        """Every fault at least once, and at least this many kills, in a seeded order."""
        cell = self.cell
        deaths = [
            *(partial(self.kill_at, cell.workers, step) for step in WORKER_STEPS),
            *(partial(self.kill_at, cell.conductors, step) for step in CONDUCTOR_STEPS),
            *[partial(self.kill, cell.workers)] * 3,
            *[partial(self.kill, cell.conductors)] * 2,
        ]
        others = [self.freeze, self.restart_broker, self.restart_ledger, self.purge, self.shuffle]
        plan = deaths * -(-kills // len(deaths)) + others * max(1, kills // 100)
        self.rng.shuffle(plan)
        return plan

    def kill(self, children):
        child = self.rng.choice(children)
        self.cell.wait_ready(child.url)
        time.sleep(self.rng.random() / 10)
        child.kill()
        child.start()
        self.counts["kills at a random moment"] += 1

    def kill_at(self, children, step):
        child = self.rng.choice(children)
        self.cell.wait_ready(child.url)
        restart_to_halt(child, signal.SIGKILL, step)()
        child.kill()
        child.start()
        self.counts["kills at a step"] += 1

    def freeze(self):
        """Between planning and committing, so that it wakes with a stale plan in hand."""
        worker = self.rng.choice(self.cell.workers)
        restart_to_halt(worker, signal.SIGSTOP, "planned")()
        time.sleep(_PAST_EVERY_TIMEOUT_S)
        worker.signal(signal.SIGCONT)
        self.cell.wait_ready(worker.url)
        self.counts["frozen workers"] += 1

    def restart_broker(self):
        self._restart(self.broker_server)
        self.counts["broker restarts"] += 1

    def restart_ledger(self):
        self._restart(self.ledger_server)
        self.counts["ledger restarts"] += 1

    def purge(self):
        self._on_a_backlog(lambda bus: purge_queue(self.cell.settings))
        for tenant in self.tenants:
            tenant.purged.set()
        self.counts["purges"] += 1

    def shuffle(self):
        self._on_a_backlog(self._repeat_in_disorder)
        self.counts["shuffles"] += 1

    def _repeat_in_disorder(self, bus):
        deliveries, copies = wait_until(lambda: bus.take(1000, 0.1)), []
        for delivery in deliveries:
            content = msgpack.unpackb(delivery.body)
            for request in content if isinstance(content, list) else [content]:
                copies += [([json.dumps(request)], delivery.sent)] * 2
        self.rng.shuffle(copies)
        for copy in copies:
            bus.publish_requests(*copy)
        bus.ack()

    def _on_a_backlog(self, act):
        for worker in self.cell.workers:
            worker.kill()
        bus = open_bus(self.cell.settings)
        wait_until(
            lambda: bus.backlog() and (act(bus) or True),
            what="a backlog",
            ignoring=(BusUnavailableError, OSError),
        )
        bus.close()
        for worker in self.cell.workers:
            worker.start()

    def _restart(self, server):
        server.kill()
        server.start()
        for child in (*self.cell.conductors, *self.cell.workers):
            self.cell.wait_ready(child.url)
