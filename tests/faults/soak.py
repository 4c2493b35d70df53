"""The soak: `python -m tests.faults.soak`. It exits with 1 if memory does not level off.

Every name is new, as is a share of the shapes and rules, so that an unbounded cache or a forgotten
key shows as growth.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from scheduler_worker.bus import open_bus
from scheduler_worker.contract import Request
from scheduler_worker.ledger import instances, requests
from scheduler_worker.ledger.instances import Release
from tests.faults.forks import ForkedCell
from tests.support.cells import metric_values
from tests.support.servers import RedisServer, wait_until

_HOSTS = [
    {"name": f"h{n}", "inventory": {"vcpu": 64, "memory_mb": 262144}, "attributes": {"rack": n % 9}}
    for n in range(200)
]
_AT_ONCE, _PER_SECOND, _SAMPLES = 500, 2000, 10
_MOST_GROWTH = 1.1
"""Of the peak in the last tenth of the run, over that in the fifth."""
# An audit's journal swells Redis for half a minute, which would pass for a leak or hide one.
_SETTINGS = {"retention_s": 2, "audit_every_s": 0, "log_level": "warning"}


def request(number):
    body = {
        "request_id": f"req-{number}",
        "instance_ids": [f"vm-{number}"],
        "project": f"project-{number // 100}",
        "resources": {"vcpu": 2, "memory_mb": 4096},
    }
    match number % 50:
        case 0:
            body["groups"] = [{"name": f"g{number // 100}", "policy": "anti-affinity"}]
        case 1:
            body["constraints"] = [{"attribute": "rack", "op": "!=", "value": number}]
        case 2:
            body["resources"]["memory_mb"] += number / 1000
        case 3:
            body["hold_s"] = 600
    return Request.model_validate(body)


def place_and_release(cell, bus, numbers):
    _, dispatch = requests.accept(cell.ledger, [request(number) for number in numbers])
    bus.publish_requests(*dispatch)
    wait_until(lambda: not cell.ledger.client.hlen(cell.ledger.key("pending")), what="outcomes")
    results, _ = instances.release(cell.ledger, [Release(f"vm-{number}") for number in numbers])
    assert set(results) == {"released"}


def memory(cell):
    """In MiB."""
    sizes = {}
    for name, [child] in (("worker", cell.workers), ("conductor", cell.conductors)):
        metrics = metric_values(cell.http.get(f"{child.url}/metrics").text)
        sizes[name] = metrics["process_resident_memory_bytes"] / 2**20
    return sizes | {"Redis": cell.ledger.client.info("memory")["used_memory"] / 2**20}


def soak(cell, cycles):
    """Yields the cycles so far, and each process's peak memory since the last time."""
    step = cycles // _SAMPLES
    with closing(open_bus(cell.settings)) as bus:
        for first in range(0, step * _SAMPLES, step):
            seen = []
            for start in range(first, first + step, _AT_ONCE):
                began = time.monotonic()
                place_and_release(cell, bus, range(start, min(start + _AT_ONCE, first + step)))
                seen.append(memory(cell))
                # Redis holds a fixed time's history, so only a steady pace gives a steady size.
                time.sleep(max(0, began + _AT_ONCE / _PER_SECOND - time.monotonic()))
            yield first + step, {name: max(each[name] for each in seen) for name in seen[0]}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--cycles", type=int, default=500_000)
    cycles, peaks = parser.parse_args().cycles, []
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as redis,
        ForkedCell(redis.url, folder, **_SETTINGS) as cell,
    ):
        cell.start().add_hosts(*_HOSTS)
        for done, peak in soak(cell, cycles):
            peaks.append(peak)
            sizes = ", ".join(f"{name} {size:.1f} MiB" for name, size in peak.items())
            print(f"{done:>9,} cycles: {sizes}", flush=True)
    early, late = peaks[_SAMPLES // 2 - 1], peaks[-1]
    grown = [name for name in early if late[name] > _MOST_GROWTH * early[name]]
    sys.exit(f"Still growing: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
