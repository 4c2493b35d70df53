"""The measures on public traces: Huawei's placement sequences and Azure's arrivals."""

import json
import math
import time
from collections import Counter, defaultdict

from scheduler_worker.contract import Host, Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import instances
from scheduler_worker.ledger.instances import Release
from tests.support.cells import SHARED

HUAWEI, AZURE = SHARED / "data" / "huawei", SHARED / "data" / "azure"
AZURE_HOST = {"vcpu": 64, "memory_mb": 262144}
FULL = 0.85


def quality(rig):
    """Refusals through the whole system, on one worker."""
    figures = {}
    for strategy in ("pack", "spread"):
        for sequence in ("c1", "c2"):
            with rig.cell(strategy=strategy) as cell:
                cell.start_conductor()
                cell.start_workers()
                cell.run("import", HUAWEI / "hosts.jsonl", check=True)
                placed = cell.run(
                    "place", "--file", HUAWEI / f"requests-{sequence}.jsonl", "--json"
                )
                types = Counter(json.loads(line)["type"] for line in placed.stdout.splitlines())
                assert types.total() == 4998
                figures[f"refused.{strategy}.{sequence}"] = types["placement.failed"]
    return figures


def azure_steps():
    """For each five minutes of the trace: the VMs that leave, then those that arrive.

    A lifetime is known only by its bin; each VM is given its bin's middle, and at least one step.
    """
    sizes = {}
    for line in (AZURE / "flav_map.txt").read_text().splitlines():
        cores, gib, letter = line.replace(",", " ").split()
        sizes[letter] = {"vcpu": int(cores), "memory_mb": int(float(gib) * 1024)}
    bins = defaultdict(list)
    for line in (AZURE / "v1.interval_map.txt").read_text().splitlines():
        seconds, number = line.split()
        bins[f"U{number}"].append(int(seconds))
    lifetimes = {name: max(300, each[len(each) // 2]) for name, each in bins.items()}

    leaving, vms = defaultdict(list), 0
    files = (AZURE / name for name in ("v1.dev.txt", "v1.dev.c2100000.txt"))
    for arrivals, lives in zip(*(path.read_text().splitlines() for path in files), strict=True):
        now, letters = arrivals.split()
        arriving = {}
        for letter, life in zip(letters.split(","), lives.split()[1].split(","), strict=True):
            if letter != "|":
                vms += 1
                arriving[f"vm-{vms}"] = sizes[letter]
                leaving[int(now) + lifetimes.get(life, math.inf)].append(f"vm-{vms}")
        due = [at for at in leaving if at <= int(now)]
        yield [name for at in due for name in leaving.pop(at)], arriving


def demand_in_hosts(steps):
    """After each step, how many hosts the live VMs would fill if they could be poured."""
    live, total = {}, Counter()
    for leaving, arriving in steps:
        for name in leaving:
            total.subtract(live.pop(name))
        for size in arriving.values():
            total.update(size)
        live |= arriving
        yield max(total[resource] / amount for resource, amount in AZURE_HOST.items())


def _hosts(count):
    return [{"name": f"h{number:05}", "inventory": AZURE_HOST} for number in range(count)]


def _request(name, size):
    return {"request_id": f"req-{name}", "instance_ids": [name], "resources": size}


def fewest_hosts(rig):
    """`pack` opens an empty host only when no other fits, so one pass finds how many it needs."""
    steps = list(azure_steps())
    bound = math.ceil(max(demand_in_hosts(steps)))
    fleet, opened = Fleet(), set()
    fleet.define({host["name"]: Host(**host) for host in _hosts(2 * bound)}, {})
    fleet.tick(0)
    live = {}
    for leaving, arriving in steps:
        world = World(fleet, Policy(strategy="pack"), instances=live)
        for name in leaving:
            world.set(name, None)
        planner = Planner(world)
        for name, size in arriving.items():
            [choice] = planner.plan(Request(**_request(name, size))).choices
            opened.add(choice.site["host"])
    return {"azure.bound": bound, "azure.fewest": len(opened)}


def replay(rig):
    steps = list(azure_steps())
    hosts = math.ceil(max(demand_in_hosts(steps)) / FULL)
    with rig.cell() as cell:
        cell.start_conductor()
        cell.add_hosts(*_hosts(hosts))
        cell.start_workers(2)
        started, departures = time.perf_counter(), 0
        for leaving, arriving in steps:
            if leaving:
                instances.release(cell.ledger, list(map(Release, leaving)))
            cell.enqueue([_request(name, size) for name, size in arriving.items()])
            cell.wait_published(len(arriving))
            cell.redis.client.delete(cell.subscription.name)
            departures += len(leaving)
        seconds = time.perf_counter() - started
        report = cell.client.call("GET", "audit", patience_s=300)
        arrivals = sum(len(arriving) for _, arriving in steps)
        return {
            "replay.hosts": hosts,
            "replay.arrivals": arrivals,
            "replay.departures": departures,
            "replay.refused": arrivals - cell.selected(),
            "replay.seconds": seconds,
            "replay.findings": len(report["findings"]),
        }
