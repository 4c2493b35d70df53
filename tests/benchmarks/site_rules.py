"""Throughput with 50 site rules, as a ratio to that with none, in alternating rounds.

python -m tests.benchmarks.site_rules
"""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from scheduler_worker.contract import Rule
from scheduler_worker.ledger import site
from tests.benchmarks import workload
from tests.benchmarks.rig import Rig
from tests.support.shorthand import rule

HOSTS, REQUESTS = 10_000, 4000
SYSTEMS = ("linux", "windows", "bsd")


def site_rules():
    """Every VM is bound by about 12, of which one is a preference."""
    off_a_rack = [{"require": [rule("rack", f"r{number}", "!=")]} for number in range(47)]
    conditions = [
        *([] for _ in range(8)),
        *([rule("labels.os", name)] for name in SYSTEMS),
        *([rule("resources.vcpu", size, ">=")] for size in (2, 4, 8, 16)),
        *([rule("project", f"project-{number}")] for number in range(12)),
        *([rule(f"labels.feature-{number}", True)] for number in range(10)),
        *([rule("labels.name", f"special-{number}")] for number in range(7)),
        *([rule("labels.name", f"{kind}-*", "glob")] for kind in ("db", "gpu", "edge")),
    ]
    return [
        *(each | {"when": when} for each, when in zip(off_a_rack, conditions, strict=True)),
        {"when": [rule("labels.os", "windows")], "require": [rule("hypervisor", "kvm")]},
        {"prefer": [rule("cpu.flags", "avx2", "contains") | {"weight": 20}]},
        {"keep": ["zone", "pools"]},
    ]


def requests(start, labelled):
    found = workload.plain(start + REQUESTS)[start:]
    for number, request in enumerate(found, start):
        request["project"] = f"project-{number % 20}"
        if labelled:
            request["labels"] = {"os": SYSTEMS[number % 3], "name": f"web-{number}"}
    return found


def measure(cell, batch):
    """Placements a second, and the CPU time that each costs the worker and Redis together."""
    before, drained = cell.selected(), cell.drain(batch)
    assert cell.selected() == before + len(batch)
    return drained.per_s, drained.worker_us + drained.redis_us


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="each figure is their median")
    rounds = parser.parse_args().rounds
    with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig, ExitStack() as stack:
        cells = bare, ruled = [stack.enter_context(rig.cell(HOSTS)) for _ in range(2)]
        for number, fields in enumerate(site_rules()):
            site.store(ruled.ledger, Rule(name=f"rule-{number}", **fields), "benchmark")
        for cell in cells:
            cell.start_workers()
            measure(cell, requests(0, labelled=True))  # warms the caches
        print("| VMs | No rules, a second | 50 rules | Ratio | Ratio by CPU time |")
        print("|---|---|---|---|---|")
        for labelled, title in enumerate(("No labels", "Distinct labels")):
            samples = []
            for number in range(rounds):
                batch = requests((1 + labelled * rounds + number) * REQUESTS, labelled)
                found = {cell: measure(cell, batch) for cell in cells[:: 1 if number % 2 else -1]}
                (none, none_us), (fifty, fifty_us) = found[bare], found[ruled]
                samples.append((none, fifty, fifty / none, none_us / fifty_us))
            none, fifty, ratio, by_cpu = map(median, zip(*samples, strict=True))
            print(f"| {title} | {none:,.0f} | {fifty:,.0f} | {ratio:.2f} | {by_cpu:.2f} |")


main()
