"""A fresh cell of real processes for each measurement, and the timing of a drained queue."""

import os
import shutil
import signal
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import msgpack
import psutil
from kombu import Queue

from conductor.service.cell import Cell
from conductor.service.importing import run_import
from scheduler_worker.bus import open_bus
from scheduler_worker.bus.base import Outgoing
from scheduler_worker.bus.connect import MSGPACK, connect, event_exchange, request_queue
from scheduler_worker.runtime.logs import configure_logs
from scheduler_worker.runtime.settings import Settings
from tests.benchmarks import workload
from tests.support.cells import ProcessCell
from tests.support.servers import RabbitServer, RedisServer

CELL = "bench"
BROKERS = {"redis": "Redis", "rabbitmq": "RabbitMQ"}
_LONGEST_S = 300


@dataclass
class Drained:
    per_s: float
    redis_us: float
    """Redis's CPU time for each request."""
    worker_us: float


class Rig:
    def __init__(self, folder):
        configure_logs(Settings(log_level="warning"))  # figures alone go to standard output
        self.folder, self._exit, self._numbers = folder, ExitStack(), count()

    def close(self):
        self._exit.close()

    @cached_property
    def rabbit(self):
        return self._exit.enter_context(RabbitServer(self.folder / "rabbit"))

    def settings_for(self, broker):
        return {"broker_url": self.rabbit.url} if broker == "rabbitmq" else {}

    @contextmanager
    def cell(self, hosts=0, broker="redis", **settings):
        """With the standard fleet of that size already in its ledger, and no process running."""
        folder = self.folder / f"run-{next(self._numbers)}"
        if hosts:
            shutil.copytree(self._ledger_of(hosts), folder)
        settings |= self.settings_for(broker)
        with RedisServer(folder) as redis, BenchCell(redis, cell=CELL, **settings) as cell:
            yield cell
        shutil.rmtree(folder)

    def _ledger_of(self, hosts):
        folder = self.folder / f"fleet-{hosts}"
        if not folder.exists():
            with RedisServer(folder) as redis:
                cell = Cell(Settings(cell=CELL, redis_url=redis.url))
                run_import(cell, workload.fleet(hosts), dry_run=False)
        return folder


class BenchCell(ProcessCell):
    def __init__(self, redis, **settings):
        # The routine audit starts after a minute, and would fall into some runs and not others.
        super().__init__(redis.url, redis.folder, audit_every_s=0, **settings)
        self.redis, self.bus = redis, open_bus(self.settings)
        self.connection = connect(self.settings.model_copy(update={"timeout_s": _LONGEST_S}))
        self.subscription = Queue(
            f"{self.settings.cell}.events",
            event_exchange(self.settings.cell),
            routing_key="#",
            queue_arguments={"x-queue-type": "quorum"},
            channel=self.connection.default_channel,
        )
        self.subscription.declare()

    def stop(self):
        super().stop()
        self.subscription.delete()
        self.connection.default_channel.queue_delete(request_queue(self.settings.cell))
        self.connection.release()
        self.bus.close()

    def start_workers(self, workers=1):
        """They declare the request queue, each version in its own way."""
        # An import leaves it open for 30 s, which would fall into some runs and not others.
        self.redis.client.delete(self.ledger.key("journal"))
        for worker in [self.add_worker() for _ in range(workers)]:
            self.wait_ready(worker.url)

    def start_conductor(self, words=("conductor", "serve", "--port")):
        self._add(self.conductors, "conductor", words, self.port)
        self.wait_ready()

    def enqueue(self, requests):
        """One request to a message, which is the costly way."""
        queue = request_queue(self.settings.cell)
        self.bus.close()  # it may have been idle for longer than its heartbeat
        for start in range(0, len(requests), 500):
            part = requests[start : start + 500]
            with self.bus._talking():
                self.bus._send_requests([Outgoing(queue, msgpack.packb(r), MSGPACK) for r in part])

    def published(self):
        channel = self.connection.default_channel
        if hasattr(channel, "_size"):
            return self.redis.client.llen(self.subscription.name)
        return channel.queue_declare(self.subscription.name, passive=True).message_count

    def wait_published(self, total):
        deadline = time.monotonic() + _LONGEST_S
        while (published := self.published()) < total:
            assert time.monotonic() < deadline, f"only {published} of {total} events came"
            time.sleep(0.01)

    def drain(self, requests):
        """From a full queue to the last event in a subscriber's queue."""
        before = self.published()
        self._signal_workers(signal.SIGSTOP)
        try:
            self.enqueue(requests)
            started = self._clocks()
        finally:
            self._signal_workers(signal.SIGCONT)
        self.wait_published(before + len(requests))
        spent = zip(started, self._clocks(), strict=True)
        wall_us, *cpu_us = ((end - start) / len(requests) * 1e6 for start, end in spent)
        return Drained(1e6 / wall_us, *cpu_us)

    def selected(self):
        return self.worker_metric("scheduler_placements_total{result=selected}")

    def _signal_workers(self, number):
        for worker in self.workers:
            os.kill(worker.process.pid, number)

    def _clocks(self):
        workers = (psutil.Process(worker.process.pid).cpu_times() for worker in self.workers)
        return time.perf_counter(), self._redis_cpu(), sum(w.user + w.system for w in workers)

    def _redis_cpu(self):
        info = self.redis.client.info("cpu")
        return info["used_cpu_user"] + info["used_cpu_sys"]
