"""The faults that lose no data, so that every promise must hold through them."""

import json
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from threading import Lock
from typing import NamedTuple

import msgpack
from kombu import Queue

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.bus.connect import connect, request_queue
from tests.faults.caller import PATIENCE_S
from tests.faults.halting import CONDUCTOR_STEPS, WORKER_STEPS, order_halt
from tests.faults.relay import Relay
from tests.support.servers import wait_until

LONGEST_PARTITION_S = 2
"""Twice the timeout that the run sets."""
_PAST_EVERY_TIMEOUT_S = 11
"""The longest is the ten seconds after which a silent worker is off the roll."""


def purge_queue(settings):
    with connect(settings) as connection:
        Queue(request_queue(settings.cell)).bind(connection.default_channel).purge()


class Fault(NamedTuple):
    kind: str
    strike: Callable
    """Returns once the fault is over."""


class Mishaps:
    def __init__(self, cell, deployment, tenants, rng):
        self.cell, self.deployment, self.tenants, self.rng = cell, deployment, tenants, rng
        self._locks = {child: Lock() for child in (*cell.workers, *cell.conductors)}

    def plan(self, count):
        """This many faults, or one of each kind, in lists that are to run side by side.

        Each process has a list, and the servers have one, so faults of different kinds overlap.
        """
        cell, hundreds = self.cell, max(1, round(count / 100))
        others = [
            *self.deployment.faults(self),
            ("request queue purged", self.purge),
            ("messages doubled and shuffled", self.shuffle),
        ]
        plan = {None: [Fault(*each) for each in others] * hundreds}
        plan |= {child: [] for child in self._locks}

        kinds = [
            *((cell.workers, *each) for each in self._of_a_process("worker", WORKER_STEPS)),
            *((cell.conductors, *e) for e in self._of_a_process("conductor", CONDUCTOR_STEPS)),
        ]
        chosen = [(cell.workers, "worker frozen", self.freeze)] * hundreds
        chosen += islice(cycle(kinds), max(len(kinds), count - len(chosen) - len(plan[None])))
        for children, kind, strike in chosen:
            child = min(children, key=lambda each: len(plan[each]))
            plan[child].append(Fault(kind, partial(self._strike, strike, child)))
        for faults in plan.values():
            self.rng.shuffle(faults)
        return list(plan.values())

    def _of_a_process(self, name, steps):
        for step in steps:
            yield f"{name} killed at a step", partial(self.kill_at, step)
        yield from [(f"{name} killed at a random moment", self.kill)] * 2
        for to in self.cell.workers[0].network:
            yield f"partition: {name} from {to}", partial(self.cut, to, Relay.silent)
            yield f"connections reset: {name} to {to}", partial(self.cut, to, Relay.broken)

    def _strike(self, strike, child):
        with self._locks[child]:
            self.cell.wait_ready(child.url)
            strike(child)

    def wait_for_progress(self, when):
        """Until a request that is sent from now on has been answered."""
        sent = {tenant: tenant.count for tenant in self.tenants}
        what = f"an outcome {when}"
        wait_until(lambda: any(t.answered > n for t, n in sent.items()), PATIENCE_S, what)

    def kill(self, child):
        time.sleep(self.rng.random() / 10)
        child.kill()
        child.start()

    def kill_at(self, step, child):
        order_halt(child, signal.SIGKILL, step)()
        child.kill()
        child.start()

    def freeze(self, worker):
        """Between planning and committing, so that it wakes with a stale plan in hand."""
        order_halt(worker, signal.SIGSTOP, "planned")()
        time.sleep(_PAST_EVERY_TIMEOUT_S)
        worker.signal(signal.SIGCONT)

    def cut(self, to, outage, child):
        with ExitStack() as stack:
            for relay in child.network[to]:
                stack.enter_context(outage(relay))
            time.sleep(
                self.rng.uniform(0.1, LONGEST_PARTITION_S if outage is Relay.silent else 0.3)
            )

    def purge(self):
        self._on_a_backlog(lambda bus: purge_queue(self.cell.settings))
        for tenant in self.tenants:
            tenant.purged.set()

    def shuffle(self):
        self._on_a_backlog(self._repeat_in_disorder)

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
        with ExitStack() as stack:
            for worker in self.cell.workers:
                stack.enter_context(self._locks[worker])
            for worker in self.cell.workers:
                worker.kill()
                stack.callback(worker.start)
            bus = open_bus(self.cell.settings)
            stack.callback(bus.close)
            wait_until(
                lambda: bus.backlog() and (act(bus) or True),
                what="a backlog",
                ignoring=(BusUnavailableError, OSError),
            )
