"""What each strategy refuses and wastes: `python -m tests.benchmarks.waste`.

The counts come from the engine through `simulate`, and do not depend on the machine or its load.
"""

import argparse
import csv
import random
import sys
import time
from typing import get_args

from conductor.clouds import read_fleet, read_requests
from conductor.files.import_data import ImportData
from conductor.service.importing import world_of
from scheduler_worker.contract import Request
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.analysis.simulation import simulate
from scheduler_worker.engine.state.policy import Policy
from tests.support.cells import SHARED
from tests.support.hardware import gpu, machine, node

HUAWEI, ALIBABA = SHARED / "data" / "huawei", SHARED / "data" / "alibaba"
LARGE_COUNTED = 44


def run(hosts, requests, strategy, seed):
    """Ties go by name, so a seed deals the hosts new names."""
    if seed:
        hosts = random.Random(seed).sample(hosts, len(hosts))
        hosts = [host | {"name": f"h{number:05}"} for number, host in enumerate(hosts)]
    world, _ = world_of(ImportData(hosts=hosts), Policy(strategy=strategy), 0)
    return simulate(requests, world)


def allocated(found, resource):
    return f"{found.points[-1].used[resource] / found.capacity[resource]:.2%} of {resource}"


def huawei(strategy, seed):
    hosts = [host.to_json() for host in read_fleet([HUAWEI / "hosts-numa.jsonl"])[0].hosts]
    files = (HUAWEI / f"requests-{sequence}-numa.jsonl" for sequence in ("c1", "c2"))
    refused = [len(run(hosts, read_requests(file)[0], strategy, seed).refusals) for file in files]
    return f"{refused[0]} + {refused[1]} = {sum(refused)} refused"


def alibaba(strategy, seed):
    """With a seed, as many requests are drawn at random from the trace's."""

    def rows(name):
        return list(csv.DictReader((ALIBABA / name).read_text().splitlines()))

    def amounts(row):
        return {"vcpu": int(row["cpu_milli"]) / 1000, "memory_mb": int(row["memory_mib"])}

    hosts = [
        {"name": row["name"], "inventory": amounts(row), "devices": gpus(int(row["gpus"]))}
        for row in rows("hosts.csv")
    ]
    sizes = [
        amounts(row) | {"gpu": int(row["gpus"]) * int(row["gpu_milli"]) / 1000}
        for row in rows("requests.csv")
    ]
    if seed:
        sizes = random.Random(seed).choices(sizes, k=len(sizes))
    requests = numbered({"resources": size} for size in sizes)
    found = run(hosts, requests, strategy, seed)
    large = [each for each in requests if each.resources["gpu"] == 8][:LARGE_COUNTED]
    placed = sum(each.instance_ids[0] in found.hosts for each in large)
    return f"{allocated(found, 'gpu')}; {placed} of the first {len(large)} with 8 GPUs"


def made_up_numa(strategy, seed):
    """400 hosts of four models, asked for all their vCPUs in VMs of 30 sizes."""
    chance = random.Random(seed)
    models = chance.choices([(24, 96), (32, 256), (48, 128), (64, 256)], k=400)
    hosts = [
        {"name": f"h{number:03}"}
        | machine(*(node(n, vcpu=vcpu, memory_mb=gib << 10) for n in (0, 1)))
        for number, (vcpu, gib) in enumerate(models)
    ]
    left, bodies = 2 * sum(vcpu for vcpu, _ in models), []
    while left > 0:
        [vcpu] = chance.choices([1, 2, 4, 6, 8, 12, 16, 24, 32, 64], [4, 8, 8, 3, 6, 2, 3, 1, 1, 1])
        size = {"vcpu": vcpu, "memory_mb": vcpu * chance.choice([2, 4, 4, 8]) << 10}
        bodies.append({"resources": size, "numa": {"nodes": 1 + (vcpu >= 32)}})
        left -= vcpu
    found = run(hosts, numbered(bodies), strategy, seed)
    return f"{len(found.refusals)} of {len(bodies):,} refused; {allocated(found, 'vcpu')}"


def made_up_gpus(strategy, seed):
    """300 hosts of 2 to 8 GPUs, asked for all of them by 40 kinds of VM that the seed makes up."""
    chance = random.Random(seed)
    counts = chance.choices([2, 4, 8], k=300)
    hosts = [
        {
            "name": f"h{number:03}",
            "inventory": {"vcpu": vcpu, "memory_mb": vcpu << 12},
            "devices": gpus(count),
        }
        for number, count in enumerate(counts)
        for vcpu in [count * chance.choice([8, 12, 24])]
    ]
    kinds = [
        {"gpu": share, "vcpu": vcpu, "memory_mb": vcpu * chance.choice([2, 4, 6]) << 10}
        for share in chance.choices([0, 0.125, 0.25, 0.3, 0.5, 0.75, 1, 1, 1, 2, 4, 8], k=40)
        for vcpu in [int(max(share, 1)) * chance.choice([2, 4, 6, 8, 12, 16])]
    ]
    left, bodies, weights = sum(counts), [], [1 / max(kind["gpu"], 1) for kind in kinds]
    while left > 0:
        [size] = chance.choices(kinds, weights)
        bodies.append({"resources": size})
        left -= size["gpu"]
    found = run(hosts, numbered(bodies), strategy, seed)
    return f"{len(found.refusals)} of {len(bodies):,} refused; {allocated(found, 'gpu')}"


def gpus(count):
    return [gpu(f"gpu{number}") for number in range(count)]


def numbered(bodies):
    return [Request(instance_ids=[f"vm-{number}"], **body) for number, body in enumerate(bodies)]


MEASURES = {each.__name__: each for each in (huawei, alibaba, made_up_numa, made_up_gpus)}
DATA = {"huawei": HUAWEI, "alibaba": ALIBABA}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument(
        "--strategies", nargs="+", choices=get_args(Strategy), default=["least-waste"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="0 is a trace as it is")
    args = parser.parse_args()
    for name in args.only:
        if name in DATA and not DATA[name].is_dir():
            print(f"Skipping {name}: its public data is not in {DATA[name]}", file=sys.stderr)
            continue
        for strategy in args.strategies:
            for seed in args.seeds:
                started = time.process_time()
                figures = MEASURES[name](strategy, seed)
                seconds = time.process_time() - started
                print(f"{name}, {strategy}, seed {seed}: {figures} ({seconds:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
