"""The working tree's speed beside a commit's, in alternating rounds.

python -m tests.benchmarks.against [COMMIT] [--only MEASURE]
"""

import argparse
import compileall
import json
import resource
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from kombu import Consumer, Producer

from scheduler_worker.bus.connect import request_queue
from tests.benchmarks import workload
from tests.benchmarks.rig import BROKERS, BenchCell, Rig
from tests.support.commits import RELEASED, WORKING_TREE, unpacked
from tests.support.servers import RedisServer


class Pair:
    """The two versions, each with ledgers that it wrote itself."""

    def __init__(self, rig, args):
        self.rig, self.args, self._numbers = rig, args, count()
        self.sources = {"then": unpacked(args.commit, rig.folder), "now": WORKING_TREE}
        for source in self.sources.values():
            for package in ("conductor", "scheduler_worker"):
                compileall.compile_dir(source / package, quiet=1)  # as pip does

    def redis(self):
        return RedisServer(self.rig.folder / f"redis-{next(self._numbers)}")

    def cell(self, name, redis, broker="redis"):
        source = self.sources[name]
        return BenchCell(redis, cell=name, source=source, **self.rig.settings_for(broker))

    @contextmanager
    def fleets(self, size):
        """For each version, a Redis that holds the standard fleet."""
        hosts, usage = workload.hosts_and_usage(size)
        with ExitStack() as stack:
            ledgers = {name: stack.enter_context(self.redis()) for name in self.sources}
            for name, redis in ledgers.items():
                with self.cell(name, redis) as cell:
                    cell.start_conductor()
                    body = {"hosts": hosts, "host_usage": usage}
                    cell.client.call("POST", "imports", body=body, patience_s=600)
            yield ledgers

    def compare_workers(self, measure, requests):
        """On each broker, with that many new requests in a round."""
        rounds = self.args.rounds + 1
        all_requests = workload.plain(requests * rounds * len(BROKERS))
        parts = (all_requests[n : n + requests] for n in count(0, requests))
        with self.fleets(self.args.hosts or 10_000) as ledgers:
            for broker, title in BROKERS.items():
                with ExitStack() as stack:
                    cells = {
                        n: stack.enter_context(self.cell(n, r, broker)) for n, r in ledgers.items()
                    }
                    for cell in cells.values():
                        cell.start_workers()
                    samples = [
                        in_turn(number, lambda name, c=cells, p=part: measure(c[name], p))
                        for number, part in zip(range(rounds), parts, strict=False)
                    ]
                    assert {cell.selected() for cell in cells.values()} == {requests * rounds}
                show(samples[1:], f"{title}: ")  # the first round warms the caches


def in_turn(number, measure):
    return {name: measure(name) for name in ("then", "now")[:: -1 if number % 2 else 1]}


def show(samples, prefix=""):
    pairs = defaultdict(list)
    for sample in samples:
        for figure, then in sample["then"].items():
            pairs[figure].append((then, sample["now"][figure]))
    for figure, found in pairs.items():
        then, now = map(median, zip(*found, strict=True))
        ratio = median(b / a for a, b in found)
        print(f"| {prefix}{figure} | {then:,.2f} | {now:,.2f} | {ratio:.2f} |", flush=True)


def throughput(pair):
    def measure(cell, requests):
        drained = cell.drain(requests)
        return {
            "placements a second": drained.per_s,
            "the worker's CPU for each, µs": drained.worker_us,
            "Redis's CPU for each, µs": drained.redis_us,
        }

    pair.compare_workers(measure, pair.args.requests or 6000)


def latency(pair):
    def measure(cell, requests):
        trips, queue = [], request_queue(cell.settings.cell)
        producer = Producer(cell.connection.default_channel, serializer="msgpack")
        with Consumer(cell.connection, [cell.subscription], on_message=lambda _: None, no_ack=True):
            for request in requests:
                time.sleep(0.005)
                started = time.perf_counter()
                producer.publish(request, routing_key=queue)
                cell.connection.drain_events(timeout=30)
                trips.append(time.perf_counter() - started)
        return {"one request on an idle cell, ms": median(trips) * 1000}

    pair.compare_workers(measure, pair.args.requests or 60)


def importing(pair):
    def measure(name):
        with pair.redis() as redis, pair.cell(name, redis) as cell:
            cell.start_conductor()
            started = time.perf_counter()
            cell.run("import", path, check=True, timeout=900)
            imported = time.perf_counter()
            cell.start_workers()
            return {
                f"`conductor import` of {size:,} hosts, s": imported - started,
                "a worker's start on them, s": time.perf_counter() - imported,
            }

    size, path = pair.args.hosts or 100_000, pair.rig.folder / "hosts.jsonl"
    path.write_text("\n".join(map(json.dumps, workload.hosts_and_usage(size)[0])))
    show([in_turn(number, measure) for number in range(pair.args.rounds)])


def command(pair):
    def children_cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def measure(name):
        cpu, started = children_cpu(), time.perf_counter()
        cells[name].run("hosts", check=True)
        return {
            "`conductor hosts`, s": time.perf_counter() - started,
            "`conductor hosts`, CPU s": children_cpu() - cpu,
        }

    with pair.fleets(20) as ledgers, ExitStack() as stack:
        cells = {name: stack.enter_context(pair.cell(name, r)) for name, r in ledgers.items()}
        for cell in cells.values():
            cell.start_conductor()
        show([in_turn(number, measure) for number in range(pair.args.rounds + 1)][1:])


MEASURES = {each.__name__: each for each in (throughput, latency, importing, command)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=RELEASED)
    parser.add_argument("--only", choices=MEASURES, action="append", help="by default, all")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is their median")
    parser.add_argument("--hosts", type=int, help="by default 10,000, or to import, 100,000")
    parser.add_argument("--requests", type=int, help="in a round")
    args = parser.parse_args()
    with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        pair = Pair(rig, args)
        print(f"| | {args.commit} | working tree | ratio |\n|---|---|---|---|")
        for name in args.only or MEASURES:
            MEASURES[name](pair)


main()
