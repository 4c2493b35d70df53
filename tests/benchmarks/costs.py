"""What costly requests really take in the engine: `python -m tests.benchmarks.costs`.

It prints CPU time beside the work that the budget counted, and then how cost grows with size.
"""

import gc
import random
import time
from contextlib import suppress

from conductor.files.import_data import ImportData
from conductor.service.importing import world_of
from scheduler_worker.contract import Request
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.policy import Policy
from tests.benchmarks import workload


def request(count=1, **fields):
    ids = [f"vm{number}" for number in range(count)]
    return {"instance_ids": ids, "resources": {"vcpu": 1, "memory_mb": 512, "disk_gb": 1}} | fields


def tests_of(attribute, op, values):
    return [{"attribute": attribute, "op": op, "value": value} for value in values]


def groups(count, policy, scope="host"):
    return [{"name": f"g{n}", "policy": policy, "scope": scope} for n in range(count)]


CROSSING = [*groups(1, "anti-affinity", "rack"), groups(2, "anti-affinity", "feed")[1]]
CASES = {
    "1,000 VMs": request(1000),
    "1,000 VMs in 2 groups": request(1000, groups=groups(2, "anti-affinity")),
    "251 VMs for 250 racks": request(251, groups=groups(1, "anti-affinity", "rack")),
    "1,000 VMs in 16 soft groups": request(1000, groups=groups(16, "soft-anti-affinity")),
    "200 VMs in 16 soft groups": request(200, groups=groups(16, "soft-anti-affinity")),
    "200 VMs in 16 hard groups": request(200, groups=groups(16, "anti-affinity")),
    "200 VMs in 16 affinity groups": request(200, groups=groups(16, "affinity", "zone")),
    "a search that ends at its bound": request(150, groups=CROSSING),
    "500 VMs with 100 constraints": request(500, constraints=tests_of("zone", "!=", range(100))),
    "25 tests of the host's name": request(constraints=tests_of("host", "!=", range(25))),
    "5 patterns": request(constraints=tests_of("host", "regex", [f"t0+{n}" for n in range(5)])),
    "10 globs": request(constraints=tests_of("host", "glob", [f"*0*{n}" for n in range(10)])),
    "a large pattern": request(constraints=tests_of("host", "regex", ["(?:.?){20}x"])),
    "256 tests of the rack": request(constraints=tests_of("rack", "=", range(256))),
    "3 tests of 100 traits": request(constraints=tests_of("traits", "contains", "abc")),
    "256 unknown attributes": request(
        constraints=[{"attribute": f"x{n}", "op": "exists"} for n in range(256)]
    ),
    "64 resources": request(resources={f"r{n}": 1 for n in range(64)}),
}


def fresh_world():
    hosts, usage = workload.hosts_and_usage(10_000)
    chance, traits = random.Random(0), [f"TRAIT_{n}" for n in range(101)]
    for number, host in enumerate(hosts):
        # Most racks share 100 feeds, so that counting alone cannot rule a request out.
        feed = number % 100 if number >= 40 * 10 else 100 + number
        host["attributes"] |= {"feed": feed, "traits": chance.sample(traits, 100)}
    data = ImportData.model_validate({"hosts": hosts, "host_usage": usage})
    return world_of(data, Policy(), 0)[0]


def timed(world, fields):
    """CPU seconds to plan a request, and the decision."""
    wanted, started = Request(**fields), time.process_time()
    with world.trial():
        decision = Planner(world).plan(wanted)
        return time.process_time() - started, decision


def counted(world, fields):
    budget = Budget(world.fleet)
    with suppress(InvalidRequestError):
        budget.require_for(demands(Request(**fields), world))
        return f"{(budget.whole - budget.left) / 1000:.0f}"
    return "too much"


def main():
    world = fresh_world()
    gc.freeze()  # as a worker does
    gc.set_threshold(50_000)
    print(
        "| On 10,000 hosts | CPU, ms | Paid beforehand, 1,000 units | Outcome |\n|---|---|---|---|"
    )
    for name, fields in CASES.items():
        seconds, decision = timed(world, fields)
        outcome = decision.refusal.reason if decision.refusal else "placed"
        print(f"| {name} | {1000 * seconds:.0f} | {counted(world, fields)} | {outcome} |")
    print("\n| Ten times the instances | Cost |\n|---|---|")
    for name, most, joined in (
        ("1,000 in no group", 1000, []),
        ("1,000 in an anti-affinity group", 1000, groups(1, "anti-affinity")),
        ("1,000 in an affinity group", 1000, groups(1, "affinity", "zone")),
        ("200 in 16 soft groups", 200, groups(16, "soft-anti-affinity")),
    ):
        small, large = (
            min(timed(world, request(count, groups=joined))[0] for _ in range(3))
            for count in (most // 10, most)
        )
        print(f"| {name} | {large / small:.1f} times |")


if __name__ == "__main__":
    main()
