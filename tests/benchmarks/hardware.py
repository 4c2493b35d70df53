"""Requests for NUMA nodes and devices beside plain ones; and a worker's memory on a large fleet.

python -m tests.benchmarks.hardware [--memory] [--hosts N]
"""

import argparse
import random
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from conductor.service.adopting import adopt
from conductor.service.cell import Cell
from scheduler_worker.contract import Adoption, Host
from scheduler_worker.engine.state.allocation import HOST
from scheduler_worker.ledger import owners
from tests.benchmarks import workload
from tests.benchmarks.rig import Rig
from tests.support.hardware import gpu, on_node, running
from tests.support.shorthand import rule

_AT_ONCE = 250
_ROUNDS = 5
"""Many more, of 1,000 requests each, would use up the GPUs of the model that is asked for."""
_FIGURES = ("per_s", "worker_us", "redis_us")
_ON_A_MODEL = {"gpu": {"constraints": [rule("model", "m0")], "numa": "required"}}
_PINNED = {"page_kb": 2048, "threads": "require", "emulator": "isolate"}
KINDS = {
    "Plain": ("vcpu", {}, {}),
    "One node": ("vcpu", {}, {"numa": {}}),
    "Two nodes": ("vcpu", {}, {"numa": {"nodes": 2}}),
    "Pinned, with huge pages": ("pcpu", {}, {"numa": _PINNED}),
    "A share of a GPU": ("vcpu", {"gpu": 0.25}, {}),
    "Pinned, pages and a GPU of one model on the node": (
        "pcpu",
        {"gpu": 0.5},
        {"numa": _PINNED, "devices": _ON_A_MODEL},
    ),
}
MIXES = {"Those five, mixed": "spread", "The same with `least-waste`": "least-waste"}


def host(number):
    """2 nodes and 128 threads, all of which can be pinned. Every fourth has 8 GPUs of its own."""
    nodes = [
        {
            "id": id_,
            "inventory": {"vcpu": 128, "memory_mb": 262144 - number % 1000},
            "cores": [[core, core + 64] for core in range(32 * id_, 32 * id_ + 32)],
            "pages": {"2048": 32768},
        }
        for id_ in range(2)
    ]
    gpus = [gpu(f"GPU-{number:06}-{n}", n // 4, model=f"m{number % 3}") for n in range(8)]
    return {
        "name": workload.host_name(number),
        "inventory": {"vcpu": 256, "memory_mb": 524288, "disk_gb": 8000},
        "attributes": {"rack": f"r{number // 40}"},
        "numa": nodes,
        "devices": [] if number % 4 else gpus,
    }


def resident(number, cores):
    """One VM that holds so many cores of each node, and a GiB of pages for each."""
    held = (range(32 * id_, 32 * id_ + cores) for id_ in range(2))
    nodes = (
        on_node(id_, [t for c in own for t in (c, c + 64)], 2048, memory_mb=1024 * cores)
        for id_, own in enumerate(held)
    )
    return running(workload.host_name(number), *nodes)


def requests(kind, numbers):
    chance = random.Random(0)
    for number in numbers:
        cpu, more, rules = chance.choice([*KINDS.values()][1:]) if kind in MIXES else KINDS[kind]
        cpus, memory, disk = chance.choice(workload.FLAVORS[1:])
        resources = {cpu: cpus, "memory_mb": memory, "disk_gb": disk} | more
        strategy = {"strategy": MIXES[kind]} if MIXES.get(kind, "spread") != "spread" else {}
        yield workload.request(number, (0, 0, 0), **rules, **strategy) | {"resources": resources}


def load(cell, hosts, cores):
    conductor = Cell(cell.settings)
    for start in range(0, hosts, _AT_ONCE):
        numbers = range(start, min(hosts, start + _AT_ONCE))
        owners.define(cell.ledger, {HOST + workload.host_name(n): Host(**host(n)) for n in numbers})
        adopt(conductor, {f"old-{n}": Adoption(**resident(n, cores())) for n in numbers}, "merge")


def hardware(rig, hosts=10_000, size=1000, rounds=_ROUNDS):
    """For each kind of request, medians over the rounds. A share is of that round's plain rate."""
    chance, numbers = random.Random(1), count()
    with rig.cell() as cell:
        load(cell, hosts, lambda: chance.randint(1, 19))
        cell.start_workers()

        def measure(kind, size):
            before, drained = cell.selected(), cell.drain([*requests(kind, islice(numbers, size))])
            assert cell.selected() == before + size
            return drained

        sizes = [50, *[size] * rounds]  # the first round warms the caches
        _, *found = ({kind: measure(kind, n) for kind in (*KINDS, *MIXES)} for n in sizes)
    figures = {}
    for kind in found[0]:
        for name in _FIGURES:
            figures[f"hardware.{kind}.{name}"] = median(getattr(r[kind], name) for r in found)
        shares = [r[kind].per_s / r["Plain"].per_s for r in found]
        for name, pick in (("share", median), ("least", min), ("most", max)):
            figures[f"hardware.{kind}.{name}"] = pick(shares)
    return figures


def hardware_memory(rig, hosts=100_000):
    """Of a worker that has placed each kind, with 96 of every host's 128 threads held."""
    numbers, kinds = count(), (*KINDS, *MIXES)
    with rig.cell() as cell:
        load(cell, hosts, lambda: 24)
        cell.start_workers()
        for kind in kinds:
            cell.drain([*requests(kind, islice(numbers, 50))])
        assert cell.selected() == 50 * len(kinds)
        size = psutil.Process(cell.workers[0].process.pid).memory_info().rss
    return {"hardware.worker_mb": size / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure that, and not the rates")
    parser.add_argument("--hosts", type=int, help="by default 10,000, or for memory 100,000")
    parser.add_argument("--requests", type=int, default=1000, help="of each kind, in a round")
    parser.add_argument("--rounds", type=int, default=_ROUNDS, help="each figure is their median")
    args = parser.parse_args()
    with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        if args.memory:
            size = hardware_memory(rig, args.hosts or 100_000)["hardware.worker_mb"]
            return print(f"A worker takes {size:,.0f} MB")
        figures = hardware(rig, args.hosts or 10_000, args.requests, args.rounds)
    print("| Requests | A second | Worker's CPU, µs | Redis's | Against plain | In single rounds |")
    print("|---" * 6 + "|")
    for kind in (*KINDS, *MIXES):
        *ours, share, least, most = (
            figures[f"hardware.{kind}.{name}"] for name in (*_FIGURES, "share", "least", "most")
        )
        shares = f"{share:.0%} | {least:.0%} to {most:.0%}"
        print(f"| {kind} | {' | '.join(f'{n:,.0f}' for n in ours)} | {shares} |")
    return None


if __name__ == "__main__":
    main()
