"""What one tenant costs another, on 10,000 hosts with one worker and one conductor.

python -m tests.benchmarks.fairness
"""

import argparse
import json
import math
import statistics
import time
from bisect import bisect_left
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from conductor.service.cell import View
from conductor.service.waiters import Waiter, try_line
from scheduler_worker.ledger import requests, waiting
from tests.benchmarks.costs import counted, groups, tests_of
from tests.benchmarks.rig import Rig
from tests.support.servers import wait_until

CONNECTIONS, TENANTS_THREADS = 16, 8
_numbers = count()


def request(instances=1, name="@", **fields):
    """Each @ becomes a new number whenever it is sent, so that no cache helps."""
    ids = [f"{name}-{n}" for n in range(instances)]
    return {"instance_ids": ids, "resources": {"vcpu": 0.001, "memory_mb": 1}} | fields


def in_groups(instances, **fields):
    joined = [each | {"name": f"{each['name']}-@"} for each in groups(16, "soft-anti-affinity")]
    return request(instances, groups=joined, **fields)


def with_tests(count, name="@"):
    return request(
        name=name, constraints=tests_of("host", "!=", [f"{name}.{n}" for n in range(count)])
    )


def with_patterns(count):
    costly_to_compile = {"attribute": "zone", "op": "regex", "value": r"\pL{38}@"}
    on_names = tests_of("host", "regex", [f"t0+{n}@" for n in range(count)])
    wish = costly_to_compile | {"value": r"@\pL{38}", "weight": 1}
    return request(constraints=[*on_names, costly_to_compile], preferences=[wish])


def with_lists(count):
    return request(constraints=tests_of("zone", "not_in", [["@", *map(str, range(1023))]] * count))


def for_racks(count):
    return request(count, groups=groups(1, "anti-affinity", "rack"))


def floods(world):
    """By name, a route and the costliest body of one kind that the limits allow."""

    def most(build, limit):
        def is_too_costly(size):
            return (
                counted(world, json.loads(json.dumps(build(size)).replace("@", "9999")))
                == "too much"
            )

        return bisect_left(range(1, limit + 1), True, key=is_too_costly)

    grouped, patterns, lists = most(in_groups, 1000), most(with_patterns, 20), most(with_lists, 140)
    tests = most(with_tests, 12)  # as many as fit in a batch's body
    return {
        "1,000 VMs": ("placements", request(1000)),
        f"{grouped} VMs in 16 groups": ("placements", in_groups(grouped)),
        "251 VMs for 250 racks": ("placements", for_racks(251)),
        f"{patterns + 2} costly patterns": ("placements", with_patterns(patterns)),
        f"{lists} lists of 1,024 values": ("placements", with_lists(lists)),
        f"batches of 100 times {grouped} VMs in 16 groups": (
            "placement-batches",
            {"requests": [in_groups(grouped, name=f"@.{n}") for n in range(100)]},
        ),
        f"batches of 1,000 times {tests} tests of `host`": (
            "placement-batches",
            {"requests": [with_tests(tests, f"@.{n}") for n in range(1000)]},
        ),
        f"dry runs of {grouped} VMs in 16 groups": ("plans", in_groups(grouped)),
    }


def call(connection, method, path, body=None):
    connection.request(method, path, body)
    response = connection.getresponse()
    return response.status, response.read()


def repeat(cell, stop, pause_s, method, path, body=""):
    """The seconds that each call took, and its status."""
    found = []
    with closing(HTTPConnection("127.0.0.1", cell.port, timeout=120)) as connection:
        while not stop.wait(pause_s):
            sent, started = body.replace("@", str(next(_numbers))), time.perf_counter()
            status, _ = call(connection, method, path, sent)
            found.append((time.perf_counter() - started, status))
    return found


def percentile_99(calls):
    assert {status for _, status in calls} == {200}
    return sorted(calls)[math.ceil(0.99 * len(calls)) - 1][0]


def flood(cell, name, route, body, seconds):
    for each in body.get("requests", [body]):
        each["project"] = "noisy"
    noisy = ("POST", f"/v1/{route}", json.dumps(body, separators=(",", ":")))
    quiet = ("POST", "/v1/placements?timeout=100", json.dumps(request(project="quiet")))
    invalid, stop = "scheduler_placement_failures_total{reason=invalid_request}", Event()
    before = cell.worker_metric(invalid)
    with ThreadPoolExecutor(CONNECTIONS + TENANTS_THREADS + 1) as threads:
        flooding = [threads.submit(repeat, cell, stop, 0, *noisy) for _ in range(CONNECTIONS)]
        tenants = [threads.submit(repeat, cell, stop, 0.05, *quiet) for _ in range(TENANTS_THREADS)]
        probe = threads.submit(repeat, cell, stop, 0.02, "GET", "/healthz")
        time.sleep(seconds)
        stop.set()
    statuses = Counter(status for each in flooding for _, status in each.result())
    assert statuses.keys() <= {200, 202, 503}, statuses  # dry runs do not queue for ever
    assert cell.worker_metric(invalid) == before, "the flood is past the limits, and so is cheap"
    placed = [found for each in tenants for found in each.result()]
    print(
        f"| {name} | {statuses.total()} | {len(placed)} | {percentile_99(placed):.2f} "
        f"| {max(probe.result())[0]:.3f} |"
    )
    # The next flood starts on an idle worker.
    wait_until(lambda: cell.bus.backlog() == 0)
    cell.client.place(request(name=f"last-{next(_numbers)}"))
    for key in cell.redis.client.keys(cell.ledger.key("backlog*")):
        cell.redis.client.delete(key)
    time.sleep(1)


def waiting_line(cell, view, length):
    """CPU seconds to try the whole line, and seconds for freed room to reach another project."""
    line = [
        request(name=f"waits-{n}", project="noisy", wait_s=3600)
        | {"resources": {"gpu": 1, "vcpu": 1, "memory_mb": 1 + n}}
        for n in range(waiting.length(cell.ledger), length)
    ]
    for start in range(0, len(line), 1000):
        cell.client.call("POST", "placement-batches", body={"requests": line[start : start + 1000]})
    wait_until(lambda: waiting.length(cell.ledger) == length, 300)
    records = waiting.records(cell.ledger, requests.waiting_line(cell.ledger))
    waiters = [Waiter(each, record["project"], record["body"]) for each, record in records]

    def whole():
        started = time.process_time()
        assert try_line(view, waiters, (), math.inf)[:4] == ([], [], 0, [])
        return time.process_time() - started

    def to_reach():
        name = f"next-{next(_numbers)}"
        cell.client.adopt(f"holds-{name}", {"host": "special", "resources": {"fpga": 1}})
        wanted = request(name=name, project="quiet", wait_s=600) | {"resources": {"fpga": 1}}
        request_id = cell.client.submit(wanted)
        wait_until(lambda: waiting.length(cell.ledger) > length)
        time.sleep(0.5)
        started = time.perf_counter()
        cell.client.release(f"holds-{name}")
        assert cell.client.outcome(request_id, 100).selections
        took = time.perf_counter() - started
        cell.client.release(f"{name}-0")
        return took

    return min(whole() for _ in range(3)), statistics.median(to_reach() for _ in range(7))


def waiting_lines(cell, view):
    inventory = {"gpu": 1, "fpga": 1, "vcpu": 64, "memory_mb": 2**18}
    cell.add_hosts({"name": "special", "inventory": inventory})
    cell.client.adopt("holder", {"host": "special", "resources": {"gpu": 1}})
    short, long = (waiting_line(cell, view, length) for length in (500, 5000))
    print("\n| Distinct waiting requests of one project | 500 | 5,000 | Ratio |\n|---|---|---|---|")
    for name, few, many in zip(
        ("Trying them all, CPU s", "Freed room reaches another project, s"),
        short,
        long,
        strict=True,
    ):
        print(f"| {name} | {few:.3f} | {many:.3f} | {many / few:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the floods with this in their name, or waiting")
    parser.add_argument("--seconds", type=float, default=5, help="of each flood")
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="redis")
    args = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        closing(Rig(Path(folder))) as rig,
        rig.cell(10_000, args.broker) as cell,
    ):
        cell.start(workers=1)
        cell.client.plan(request(name="warm"))
        view = View(cell.ledger)
        with view.world() as world:
            chosen = {name: each for name, each in floods(world).items() if args.only in name}
        if chosen:
            print(
                f"| A flood on {CONNECTIONS} connections of | Its calls | Another tenant's ", end=""
            )
            print("| Their 99th percentile, s | Slowest /healthz, s |\n|---|---|---|---|---|")
        for name, (route, body) in chosen.items():
            flood(cell, name, route, body, args.seconds)
        if args.only in "waiting":
            waiting_lines(cell, view)


if __name__ == "__main__":
    main()
