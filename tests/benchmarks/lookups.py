"""How long an operator's questions take on a large cell: `python -m tests.benchmarks.lookups`.

It has 10,000 hosts, 100,000 VMs of 1,000 projects, and as many failures as are kept by default.
Every VM is in a hard group of five. It exits with 1 if an answer took over a second.
"""

import statistics
import sys
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import structlog

from conductor.files.import_data import ImportData
from conductor.service.importing import run_import
from scheduler_worker.engine.state.allocation import charges_for
from scheduler_worker.ledger import changes, failures, owners
from scheduler_worker.ledger.maintenance import backup
from tests.benchmarks import workload
from tests.benchmarks.workload import host_name
from tests.support.by_hand import ByHand
from tests.support.cells import ProcessCell
from tests.support.servers import RedisServer

HOSTS, VMS, PROJECTS, FAILURES, GROUP_SIZE = 10_000, 100_000, 1000, 70_000, 5
REPEATS = 3


def vm_id(number):
    return f"vm-{number:033}"


PATHS = {
    "a project's VMs": "/v1/instances?project=p7",
    "a group's VMs": "/v1/instances?project=p7&group=g7",
    "moving VMs": "/v1/instances?state=moving",
    "a host's VMs": f"/v1/instances?host={host_name(7)}",
    "the latest failures": "/v1/failures",
    "a project's failures": "/v1/failures?project=p7&limit=100",
    "failures for a reason that none has": "/v1/failures?reason=group_rule",
    "a failure, explained": f"/v1/explanations/failed-{FAILURES - 1}",
    "use by project": "/v1/usage?sort=vcpu",
    "use by rack": "/v1/usage?by=rack&sort=fullest",
    "1,000 groups": "/v1/groups",
    "one group": "/v1/groups?name=g7",
    "broken groups": "/v1/groups?broken=true",
    "the 1,000 fullest hosts": "/v1/hosts?sort=fullest",
    "cordoned hosts": "/v1/hosts?state=cordoned",
    "the log, 10,000 entries merged": "/v1/changes?merge=true",
}


def allocations():
    """One in 200 is moving, and one group in 200 is broken."""
    amounts = {r: 1000 * n for r, n in zip(workload.RESOURCES, workload.FLAVORS[1], strict=True)}

    def site(host, project, group):
        charges = charges_for(project, host_name(host % HOSTS), amounts, {})
        host = host_name(host % HOSTS)
        return {"host": host, "charges": charges, "domains": {group: host}, "claim": f"req-{0:032}"}

    for number in range(VMS):
        group = number // GROUP_SIZE
        project, name = f"p{group % PROJECTS}", f"g{group}"
        rule = {"name": name, "policy": "anti-affinity", "scope": "host", "max_per_domain": 1}
        here = site(number - (number % 1000 == 1), project, name)
        vm = {"project": project, "site": here, "groups": [rule], "since": int(time.time() * 1000)}
        if number % 200 == 3:
            vm["target"] = site(number + 100, project, name)
        yield {"saved": "allocation", "instance_id": vm_id(number), "allocation": vm}


def refusals(rig):
    """Copies of a real one, over the last ten days."""
    rig.ask(*workload.impossible(1))
    [(event, why)] = failures.page(rig.ledger, None, 1)[0].values()
    now, step = rig.ledger.now(), 10 * 86_400_000 // FAILURES
    for number in range(FAILURES):
        names = {"request_id": f"failed-{number}", "instance_ids": [vm_id(VMS + number)]}
        yield {
            "saved": "failure",
            "entry": f"{now - step * (FAILURES - number)}-1",
            "event": event | names | {"project": f"p{number % PROJECTS}"},
            "why": why,
        }


@contextmanager
def loaded():
    """A conductor on that cell, and its Redis."""
    with TemporaryDirectory() as folder, RedisServer(folder, "--appendonly", "no") as server:
        rig = ByHand(server.url)
        fleet = ImportData.model_validate({"hosts": workload.hosts_and_usage(HOSTS)[0]})
        run_import(rig.cell, fleet, dry_run=False)
        backup.restore(rig.ledger, [*allocations(), *refusals(rig)])
        while failures.trim(rig.ledger):
            pass
        entries = (changes.entry("ann", "edited", "host", [host_name(n)]) for n in range(HOSTS))
        now = rig.ledger.now() + 1
        lines = ({"saved": "change", "entry": f"{now}-{n}", **e} for n, e in enumerate(entries))
        rig.ledger.run_each("restore", list(lines))
        for number in range(0, HOSTS, 100):
            owners.cordon(rig.ledger, host_name(number), "fan")
        options = {"cell": rig.cell.settings.cell, "audit_every_s": 0}
        with ProcessCell(server.url, folder, **options).start(workers=0) as cell:
            yield cell, server.client


def redis_cpu(redis):
    info = redis.info("cpu")
    return info["used_cpu_user"] + info["used_cpu_sys"]


def measure(cell, redis, path):
    """Seconds: for the first answer; the median of the next; and for one of those, Redis's CPU."""

    def ask():
        started = time.perf_counter()
        cell.http.get(path).raise_for_status()
        return time.perf_counter() - started

    first, before = ask(), redis_cpu(redis)
    later = statistics.median(ask() for _ in range(REPEATS))
    return first, later, (redis_cpu(redis) - before) / REPEATS


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with loaded() as (cell, redis):
        kept = redis.hlen(cell.ledger.key("failures"))
        size = sum(
            redis.memory_usage(cell.ledger.key(name), samples=0)
            for name in ("failures", "failure_index")
        )
        print(f"{kept:,} failures are kept, in {size / 2**20:.0f} MiB")
        print(f"{'In ms':<40}{'first':>8}{'later':>8}{'Redis':>8}{'longest call':>14}")
        redis.config_set("slowlog-log-slower-than", 1000)
        slowest = 0
        for title, path in PATHS.items():
            redis.slowlog_reset()
            times = measure(cell, redis, path)
            held = max((each["duration"] for each in redis.slowlog_get(128)), default=0) / 1000
            print(f"{title:<40}", *(f"{1000 * each:7.0f}" for each in times), f"{held:13.0f}")
            slowest = max(slowest, times[1])
    sys.exit(slowest > 1)


if __name__ == "__main__":
    main()
