"""A running cell of its own for each test: real servers and real HTTP.

`ThreadCell` runs the conductor and workers in the test's process, which is quick.
`ProcessCell` runs the real commands, for tests of logs, signals and crashes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Thread
from uuid import uuid4

import httpx
import msgpack
import uvicorn
from kombu import Producer
from prometheus_client.parser import text_string_to_metric_families

from conductor import Client
from conductor.api.app import create_app
from conductor.local.children import Child
from conductor.service.conductor import Conductor
from scheduler_worker.bus.connect import MSGPACK, connect, request_queue
from scheduler_worker.ledger import Ledger
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.loop import Worker
from tests.support.commits import WORKING_TREE
from tests.support.servers import free_port, wait_until

SHARED = Path(__file__).resolve().parents[3] / "shared"
"""Public data and peers' scripts, which are not part of the project and may be absent."""


def clean_env():
    return {k: v for k, v in os.environ.items() if not k.startswith("SCHEDULER_")}


def metric_values(text):
    """Samples by name and labels, as in `scheduler_placements_total{result=failed}`."""
    values = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            labels = ",".join(f"{key}={value}" for key, value in sorted(sample.labels.items()))
            values[sample.name + (f"{{{labels}}}" if labels else "")] = sample.value
    return values


class BaseCell:
    def __init__(self, redis_url, **settings):
        self.options = {"cell": f"t{uuid4().hex[:8]}", "redis_url": redis_url, **settings}
        self.settings = Settings(**self.options)
        self.ledger = Ledger(self.settings)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url, retry_s=0)
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        for each in (self.client, self.http, self.ledger):
            each.close()

    @property
    def env(self):
        """The environment in which the real commands use this cell."""
        ours = {
            f"SCHEDULER_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
            for name, value in {**self.options, "url": self.url}.items()
        }
        return clean_env() | ours

    def wait_ready(self, url=None):
        ready = f"{url or self.url}/readyz"
        wait_until(lambda: self.http.get(ready).is_success, 120, ready, httpx.TransportError)

    def run(self, *words, **options):
        """The `conductor` command."""
        command = [sys.executable, "-m", "conductor", *map(str, words)]
        options = {"env": self.env, "stdin": subprocess.DEVNULL, "timeout": 200, **options}
        return subprocess.run(command, capture_output=True, text=True, **options)

    def add_hosts(self, *hosts):
        self.client.call("POST", "imports", body={"hosts": list(hosts)}, patience_s=200)

    def publish(self, *bodies, content_type=MSGPACK):
        """Send messages straight to the request queue with plain kombu. Bytes go as they are."""
        with connect(self.settings) as connection:
            producer = Producer(channel := connection.default_channel)
            for count, body in enumerate(bodies, 1):
                if count == len(bodies) and hasattr(channel, "basic_publish_confirm"):
                    # RabbitMQ may drop what it has not confirmed when the connection closes.
                    channel.basic_publish = channel.basic_publish_confirm
                producer.publish(
                    body if isinstance(body, bytes) else msgpack.packb(body),
                    routing_key=request_queue(self.settings.cell),
                    content_type=content_type,
                    delivery_mode=2,
                )

    def empty(self):
        """In one step, as a flush is: a worker's bookmark that outlived it would mislead it."""
        script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end"
        self.ledger.client.eval(script, 0, self.ledger.key("*"))

    def events(self):
        found, after = [], None
        while (page := self.client.call("GET", "events", after=after))["items"]:
            found, after = found + page["items"], page["next"]
        return found

    def metrics(self):
        return metric_values(self.http.get("/metrics").text)


class ThreadCell(BaseCell):
    def start(self, workers=1):
        self.conductor = Conductor(self.settings)
        config = uvicorn.Config(
            create_app(self.conductor), port=self.port, log_config=None, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._serving = Thread(target=self._server.run, daemon=True)
        self._serving.start()
        self._threads = []
        for _ in range(workers):
            self.add_worker()
        self.wait_ready()
        return self

    def add_worker(self, **settings):
        self.workers.append(Worker(self.settings.model_copy(update=settings)))
        self._threads.append(Thread(target=self.workers[-1].run, daemon=True))
        self._threads[-1].start()
        return self.workers[-1]

    def stop_workers(self):
        for worker in self.workers:
            worker.stopping.set()
        for thread in self._threads:
            thread.join(30)
        self.workers, self._threads = [], []

    def stop(self):
        self._server.should_exit = True
        self.stop_workers()
        self._serving.join(30)


class ProcessCell(BaseCell):
    def __init__(self, redis_url, folder, source=WORKING_TREE, **settings):
        """`source` is the folder whose code its processes run."""
        super().__init__(redis_url, **settings)
        self.source = source
        self.folder, self.conductors = Path(folder), []
        self.folder.mkdir(parents=True, exist_ok=True)

    @property
    def env(self):
        return super().env | {"PYTHONPATH": str(self.source), "PYTHONSAFEPATH": "1"}

    def start(self, workers=1):
        self.add_conductor(self.port)
        for _ in range(workers):
            self.add_worker()
        for child in (*self.conductors, *self.workers):
            self.wait_ready(child.url)
        return self

    def add_conductor(self, port=None):
        return self._add(self.conductors, "conductor", ["conductor", "serve", "--port"], port)

    def add_worker(self, module="scheduler_worker"):
        return self._add(self.workers, "worker", [module, "--metrics-port"], None)

    def logs(self, child):
        return [json.loads(line) for line in child.log.read_text().splitlines()]

    def worker_metric(self, name):
        pages = (self.http.get(f"{worker.url}/metrics").text for worker in self.workers)
        return sum(metric_values(page)[name] for page in pages)

    def stop(self):
        for child in (*self.workers, *self.conductors):
            child.ask_to_stop()
        for child in (*self.workers, *self.conductors):
            child.stop()

    def _add(self, children, name, words, port):
        port = port or free_port()
        log = self.folder / f"{self.settings.cell}-{name}-{len(children)}.log"
        child = Child([sys.executable, "-m", *words, str(port)], self.env, log)
        child.url = f"http://127.0.0.1:{port}"
        children.append(child)
        return child
