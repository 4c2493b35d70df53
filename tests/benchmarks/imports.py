"""What an import costs at two sizes: `python -m tests.benchmarks.imports [HOSTS]`."""

import logging
import resource
import sys
import tempfile
import time
from pathlib import Path

import structlog

from conductor.files.import_data import ImportData
from conductor.service.cell import Cell
from conductor.service.importing import run_import
from scheduler_worker.runtime.settings import Settings
from tests.support.servers import RedisServer

VMS_PER_HOST = 5
STEPS = {
    "first import": {},
    "the same again": {},
    "sync: every host changed, a tenth renamed, a fifth of the VMs gone": {"later": True},
}


def export(size, later=False):
    names = [f"{'renamed' if later and n % 10 == 0 else 'h'}{n}" for n in range(size)]
    hosts = [
        {"name": name, "inventory": {"vcpu": 64}, "attributes": {"rack": n // 40, "later": later}}
        | {"source": "cloud", "source_id": f"id-{n}"}
        for n, name in enumerate(names)
    ]
    groups = [{"name": "all", "policy": "soft-anti-affinity"}]
    vms = [
        {"instance_id": f"vm-{n}-{slot}", "host": name, "resources": {"vcpu": 2}}
        | {"source": "cloud", "groups": groups if slot == 0 else []}
        for n, name in enumerate(names)
        for slot in range(VMS_PER_HOST - later)
    ]
    usage = {name: {"vcpu": 12} for name in names}
    return ImportData.model_validate({"hosts": hosts, "instances": vms, "host_usage": usage})


def cpu_seconds(server):
    redis = server.client.info("cpu")
    return time.process_time() + redis["used_cpu_user"] + redis["used_cpu_sys"]


def measure(server, size):
    cell, costs = Cell(Settings(cell=f"c{size}", redis_url=server.url)), []
    for step in STEPS.values():
        data, started = export(size, **step), cpu_seconds(server)
        run_import(cell, data, dry_run=False, mode="sync")
        costs.append(cpu_seconds(server) - started)
    return costs


def main(size=5000):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server:
        small, large = measure(server, size // 10), measure(server, size)
    print(f"CPU seconds, conductor and Redis, for {size // 10} and {size} hosts of 5 VMs")
    for step, few, many in zip(STEPS, small, large, strict=True):
        print(f"{few:6.2f} {many:6.2f} {many / few:5.1f}x  {step}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
