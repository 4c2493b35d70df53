"""The costliest requests on the widest hosts: `python -m tests.benchmarks.wide_hosts [CASE...]`.

Each has as many VMs as its budget of work allows. It is timed in the engine and in Redis.
"""

import gc
import sys
import time
from bisect import bisect
from tempfile import TemporaryDirectory

import structlog

from scheduler_worker.contract import Request, limits
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.ledger import instances
from scheduler_worker.ledger.mirror import Mirror
from tests.benchmarks.scripts import many, timer
from tests.support.by_hand import ByHand
from tests.support.hardware import gpu, machine, on_node, running
from tests.support.servers import RedisServer

THREADS, NODES, DEVICES = limits.MAX_THREADS, limits.MAX_NODES, limits.MAX_DEVICES
ISOLATED = {"threads": "isolate"}


def box(nodes=1, threads=0, siblings=1, devices=0, kinds=1, pages=()):
    cores = [[*range(first, first + siblings)] for first in range(0, threads, siblings)]
    inventory, pages = {"vcpu": 2000, "memory_mb": 10**6}, dict.fromkeys(pages, 1000)
    return machine(
        *(
            {"id": n, "inventory": inventory, "cores": cores[n::nodes], "pages": pages}
            for n in range(nodes)
        ),
        devices=[gpu(f"{n:0255}", n % nodes) | {"kind": f"k{n % kinds}"} for n in range(devices)],
    )


def kinds(count, amount):
    return {f"k{number}": amount for number in range(count)}


# For each: its hosts, how many of each one's threads are held, and the VM's resources and `numa`.
CASES = {
    "usual": ([box(2, 128, 2, 8)] * 1000, 96, {"pcpu": 4, "k0": 0.5}, {}),
    "threads": ([box(threads=THREADS)] * 20, 0, {"pcpu": THREADS // 2}, {}),
    "cores": ([box(threads=THREADS)] * 2, 0, {"pcpu": 1}, {}),
    "siblings": ([box(threads=THREADS, siblings=THREADS // 8)] * 20, 0, {"pcpu": 1}, ISOLATED),
    "nodes": ([box(NODES, THREADS)] * 20, 0, {"pcpu": NODES, "vcpu": NODES}, {"nodes": NODES}),
    "devices": ([box(devices=DEVICES)] * 50, 0, {"k0": DEVICES}, None),
    "kinds": ([box(NODES, devices=DEVICES, kinds=60)] * 2, 0, {"vcpu": 1} | kinds(60, 0.001), {}),
    "shares": ([box(NODES, devices=DEVICES)] * 2, 0, {"vcpu": 1, "k0": 0.001}, {}),
    "shapes": ([box(pages=[2048 + n]) for n in range(1000)], 0, {"vcpu": 1}, {}),
    "accounts": ([box(threads=THREADS)] * 200, THREADS, {"vcpu": 1}, None),
}


def largest_allowed(world, **fields):
    def is_refused(count):
        try:
            demands(Request(**many("vm", count, **fields)), world)
        except InvalidRequestError:
            return True
        return False

    count = bisect(range(1, limits.MAX_INSTANCES + 1), False, key=is_refused)
    return many("vm", max(1, count), **fields)


def measure(name, rig):
    boxes, held, resources, numa = CASES[name]
    rig.define(*({"name": f"h{number}", **each} for number, each in enumerate(boxes)))
    nodes = (
        on_node(n["id"], [t for c in n["cores"] for t in c if t < held]) for n in boxes[0]["numa"]
    )
    resident = [each for each in nodes if each["cpus"]]
    rig.adopt({f"old-{n}": running(f"h{n}", *resident) for n in range(len(boxes)) if held})
    world = Mirror(rig.ledger).look()
    body = largest_allowed(world, resources=resources, numa=numa)
    gc.freeze()  # as a worker does
    started = time.process_time()
    refusal = Planner(world).plan(Request(**body)).refusal
    planning = f"{1000 * (time.process_time() - started):.0f} ms of planning"
    outcome = refusal.reason if refusal else "placed"
    with timer(rig)(f"{name}: {len(body['instance_ids']):,} VMs {outcome} in {planning}"):
        rig.ask(body)
        instances.release(rig.ledger, [instances.Release(vm) for vm in body["instance_ids"]])


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    gc.set_threshold(50_000)
    with TemporaryDirectory() as folder, RedisServer(folder, "--appendonly", "no") as server:
        for name in sys.argv[1:] or CASES:
            measure(name, ByHand(server.url, timeout_s=60))
            server.client.flushall()


if __name__ == "__main__":
    main()
