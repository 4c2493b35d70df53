"""What a resilience survey and a changed host cost, over HTTP: `python -m tests.benchmarks.growth`.

The survey is also timed on the released commit, in the same run.
"""

import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks import workload
from tests.benchmarks.rig import CELL, BenchCell
from tests.support.commits import RELEASED, WORKING_TREE, unpacked
from tests.support.servers import RedisServer

VMS_A_HOST = 10


@contextmanager
def running(source, **fleet):
    with (
        TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as redis,
        BenchCell(redis, cell=CELL, source=source) as cell,
    ):
        cell.start_conductor()
        cell.client.call("POST", "imports", body=fleet, patience_s=600)
        yield cell


def seconds(call, *args, **options):
    started = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - started


def survey(source, count, repeats):
    """A fleet with room to lose any host, so that every VM's move is planned."""
    hosts = workload.hosts_and_usage(count // VMS_A_HOST)[0]
    vms = [
        {
            "instance_id": f"vm{n}",
            "host": hosts[n % len(hosts)]["name"],
            "resources": r["resources"],
        }
        for n, r in enumerate(workload.plain(count))
    ]
    with running(source, hosts=hosts, instances=vms) as cell:
        ask = cell.client.call
        return median(seconds(ask, "GET", "resilience", patience_s=600) for _ in range(repeats))


def after_a_change():
    """Requests with constraints and groups, one at a time; some just after a host has changed."""
    hosts, usage = workload.hosts_and_usage(10_000)
    rules = [
        {"attribute": "host", "op": "glob", "value": "host00*"},
        {"attribute": "hypervisor", "op": "=", "value": "kvm"},
        {"attribute": "cpu.flags", "op": "contains", "value": "avx2"},
    ]
    apart = [{"name": s, "policy": "anti-affinity", "scope": s} for s in ("host", "rack")]
    requests = iter(workload.plain(200, constraints=rules, groups=apart))
    times = {"ordinary": [], "redefined": [], "added": []}
    with running(WORKING_TREE, hosts=hosts, host_usage=usage) as cell:
        cell.start_workers()
        cell.client.place(next(requests))
        for number, host in enumerate(hosts[:40]):
            changes = {
                "ordinary": host,
                "redefined": host | {"attributes": host["attributes"] | {"rack": f"new{number}"}},
                "added": host | {"name": f"{host['name']}-new"},
            }
            for kind, change in changes.items():
                cell.client.put_host(change)
                times[kind].append(seconds(cell.client.place, next(requests)))
    return {kind: median(each) for kind, each in times.items()}


def main():
    with TemporaryDirectory() as folder:
        then = survey(unpacked(RELEASED, folder), 5000, 1)
    small, large = survey(WORKING_TREE, 500, 3), survey(WORKING_TREE, 5000, 3)
    print(f"Survey of 5,000 VMs: {large:.2f} s, {large / then:.3f} of {RELEASED}'s {then:.1f} s")
    print(f"Ten times the VMs and hosts, from 500 VMs: {large / small:.1f} times")
    found = after_a_change()
    for kind, took in found.items():
        print(f"Request, host {kind}: {1000 * took:.1f} ms, {took / found['ordinary']:.2f} times")


if __name__ == "__main__":
    main()
