"""The working tree's speed as ratios to a commit's, in alternating rounds.

python -m tests.benchmarks.against [COMMIT]
"""

import argparse
import compileall
import resource
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks import workload
from tests.benchmarks.rig import CELL, BenchCell
from tests.support.commits import RELEASED, WORKING_TREE, unpacked
from tests.support.servers import RedisServer

HOSTS, REQUESTS = 10_000, 4000


def hosts_command(cell, _round):
    def children_cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, started = children_cpu(), time.perf_counter()
    cell.run("hosts", check=True)
    return {
        "`conductor hosts`, s": time.perf_counter() - started,
        "`conductor hosts`, CPU s": children_cpu() - cpu,
    }


def throughput(cell, number):
    requests = workload.plain(REQUESTS * (number + 1))[-REQUESTS:]
    worker = psutil.Process(cell.workers[0].process.pid)
    cpu = sum(worker.cpu_times()[:2])
    drained = cell.drain(requests)
    return {
        "placements a second": drained.per_s,
        "worker CPU for each, us": (sum(worker.cpu_times()[:2]) - cpu) / REQUESTS * 1e6,
        "Redis CPU for each, us": drained.redis_us,
    }


def compare(measure, cells, rounds):
    samples = defaultdict(list)
    for number in range(rounds + 1):
        found = {cell: measure(cell, number) for cell in cells[:: 1 if number % 2 else -1]}
        for name in found[cells[0]] if number else ():  # the first round warms the caches
            samples[name].append([found[cell][name] for cell in cells])
    for name, pairs in samples.items():
        then, now = map(median, zip(*pairs, strict=True))
        print(f"| {name} | {then:,.2f} | {now:,.2f} | {median(b / a for a, b in pairs):.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=RELEASED)
    parser.add_argument("--rounds", type=int, default=5, help="each figure is their median")
    args = parser.parse_args()
    hosts, usage = workload.hosts_and_usage(HOSTS)
    with TemporaryDirectory() as folder, ExitStack() as stack:
        cells = []
        for name, source in (("then", unpacked(args.commit, folder)), ("now", WORKING_TREE)):
            for package in ("conductor", "scheduler_worker"):
                compileall.compile_dir(source / package, quiet=1)  # as pip does
            redis = stack.enter_context(RedisServer(Path(folder, name)))
            cells.append(stack.enter_context(BenchCell(redis, cell=CELL, source=source)))
            cells[-1].start_conductor()
            cells[-1].add_hosts(*hosts[:20])
        print(f"| | {args.commit} | working tree | ratio |\n|---|---|---|---|")
        compare(hosts_command, cells, args.rounds)
        for cell in cells:
            cell.client.call(
                "POST", "imports", body={"hosts": hosts, "host_usage": usage}, patience_s=600
            )
            cell.conductors.pop().stop()
            cell.start_workers()
        compare(throughput, cells, args.rounds)


main()
