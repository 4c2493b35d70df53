"""How long the costliest inputs hold Redis: `python -m tests.benchmarks.scripts [CASE...]`.

A figure is the CPU time that Redis spent on one call, so other load on the machine matters little.
"""

import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

import structlog

from conductor.files.import_data import ImportData
from conductor.service.importing import run_import
from scheduler_worker.contract import Heartbeat, limits
from scheduler_worker.ledger import changes, failures, history, instances, owners, requests
from scheduler_worker.ledger.connection import ConflictError
from scheduler_worker.ledger.instances import Release
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.ledger.mirror import Mirror
from tests.support.by_hand import ByHand
from tests.support.servers import RedisServer
from tests.support.shorthand import group, host, hosts, request, rule

MOST = limits.MAX_INSTANCES
ONE_CPU = {"resources": {"vcpu": 1}}
MOST_IN_16_GROUPS = 280
"""Near the most that the budget of work allows in one request."""


def names(prefix, count=MOST):
    return [f"{prefix}-{number:032}" for number in range(count)]


def many(prefix, count=MOST, **fields):
    return request(" ".join(names(prefix, count)), **fields)


def groups(policy, **fields):
    return [group(policy, f"{policy}-{number}", **fields) for number in range(limits.MAX_GROUPS)]


def placed(events):
    assert {event["type"] for event in events} == {"placement.selected"}, events[0]["message"]


def imported(rig, every):
    run_import(rig.cell, ImportData.model_validate({"hosts": every}), dry_run=False)


def large_requests(rig, step):
    rig.define(*hosts(100, vcpu=1000))
    with step("20 requests of 1,000 VMs, which expire"):
        placed(rig.ask(*(many(number, hold_s=0.001) for number in range(20))))
        while instances.expire(rig.ledger, 500):
            pass
    with step("their events: read, published, trimmed"):
        history.events_after(rig.ledger, None, 1000)
        failures.page(rig.ledger, None, 20)
        while receipts := history.lease_unpublished(rig.ledger, 500)[0]:
            history.mark_published(rig.ledger, receipts)
        assert history.trim(rig.ledger, 500)


def grouped(rig, step):
    rig.define(*hosts(MOST + 1))
    for policy in ("soft-anti-affinity", "anti-affinity"):
        with step(f"{MOST_IN_16_GROUPS} VMs in 16 {policy} groups"):
            placed(rig.ask(many(policy, MOST_IN_16_GROUPS, groups=groups(policy))))
    with step("those VMs exported, restored and released"):
        lines = [line for line in backup.export(rig.ledger) if line.get("saved") == "allocation"]
        instances.release(rig.ledger, [Release(line["instance_id"]) for line in lines])
        assert backup.restore(rig.ledger, lines) == 2 * MOST_IN_16_GROUPS


def waiting(rig, step):
    with step("150 requests name the same 1,000 VMs; one is released"):
        rig.accept(*(many("vm") for _ in range(150)))
        assert instances.release(rig.ledger, [Release(names("vm")[0])])[1] == 150
    rig.define(host("h1", vcpu=1))
    rig.adopt({"full": {"host": "h1", **ONE_CPU}})
    wide = [rule("host", [f"{number:01000}" for number in range(1000)], "not_in")]
    with step("20 requests of 1 MB: sent again, parked, woken"):
        items = rig.accept(*(request(f"{n}", constraints=wide, wait_s=600) for n in range(20)))
        assert requests.resend(rig.ledger, 2000, True, 0)[0].bodies
        rig.decide(items)
        line = requests.waiting_line(rig.ledger)
        assert len(requests.offer(rig.ledger, line, 1000)[0].bodies) == 20


def fleet(rig, step):
    with step("100 hosts of 1,024 attributes: defined, changed, loaded"):
        for value in "ab":
            attributes = {f"label-{number}": value for number in range(limits.MAX_ATTRIBUTES)}
            imported(rig, hosts(100, attributes=attributes))
        Mirror(rig.ledger).look()
    report = Heartbeat(instances=names("vm", limits.MAX_REPORTED_INSTANCES))
    with step("256 heartbeats of 10,000 VMs"):
        owners.heartbeats(rig.ledger, [(f"host/h{number + 1}", report) for number in range(256)])


def crowd(rig, step):
    every = [host(name) for name in names("host", 10_000)]
    with step("10,000 hosts: defined, loaded, cordoned, removed"):
        imported(rig, every)
        Mirror(rig.ledger).look()
        change = changes.entry("benchmark", "changed", "host")
        owners.cordon_all(rig.ledger, {each["name"]: "repair" for each in every}, change)
        owners.remove_all(rig.ledger, [f"host/{each['name']}" for each in every], change)
    rig.define(host("h1", {"rack": "a"}))
    vm = {"host": "h1", "groups": groups("soft-anti-affinity", scope="rack"), **ONE_CPU}
    with step("1,000 VMs in 16 groups adopted on one host"):
        rig.adopt(dict.fromkeys(names("vm"), vm))
    with step("that host may not change rack"), suppress(ConflictError):
        rig.define(host("h1", {"rack": "b"}))
    too_many = names("vm")[limits.MAX_FOLLOWING_PLACES // limits.MAX_GROUPS :]
    instances.release(rig.ledger, [Release(name) for name in too_many])
    with step("it does, with as many VMs as may follow it"):
        rig.define(host("h1", {"rack": "b"}))


def joining(rig, step):
    """From acceptance to commit, in the CPU time of this process and Redis."""
    imported(rig, hosts(11_000))
    costs = {}
    for size in (1000, 10_000):
        apart = [group("anti-affinity", f"of-{size}")]
        vms = {
            f"{size}-{n}": {"host": f"h{n + 1}", "groups": apart, **ONE_CPU} for n in range(size)
        }
        rig.adopt(vms)
        took = []
        for turn in range(8):
            started = time.process_time() + redis_cpu(rig)
            placed(rig.ask(many(f"{size}-{turn}", 50, groups=apart)))
            took.append(1000 * (time.process_time() + redis_cpu(rig) - started))
        costs[size] = min(took[1:])
        print(f"{costs[size]:6.1f} ms  50 VMs join a group of {size:,} (at first {took[0]:.0f} ms)")
    print(f"{costs[10_000] / costs[1000]:6.2f} times the cost, for ten times the members")


def redis_cpu(rig):
    info = rig.ledger.client.info("cpu")
    return info["used_cpu_user_main_thread"] + info["used_cpu_sys_main_thread"]


def timer(rig):
    longest, run = {}, rig.ledger._run

    def timed(name, *args):
        started = redis_cpu(rig)
        answer = run(name, *args)
        longest[name] = max(longest.get(name, 0), 1000 * (redis_cpu(rig) - started))
        return answer

    @contextmanager
    def step(title):
        longest.clear()
        rig.ledger._run = timed
        yield
        rig.ledger._run = run
        each = ", ".join(f"{name} {ms:.0f}" for name, ms in longest.items())
        print(f"{max(longest.values()):6.0f} ms  {title} ({each})", flush=True)

    return step


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    cases = {f.__name__: f for f in (large_requests, grouped, waiting, fleet, crowd, joining)}
    with TemporaryDirectory() as folder, RedisServer(folder, "--appendonly", "no") as server:
        for name in sys.argv[1:] or cases:
            rig = ByHand(server.url, max_events=10, resend_after_s=0.001)
            cases[name](rig, timer(rig))
            server.client.flushall()


if __name__ == "__main__":
    main()
