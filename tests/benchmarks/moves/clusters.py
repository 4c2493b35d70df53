"""Generated clusters on shared storage, and our plans for them."""

import random
import statistics
import time
from collections import Counter

from scheduler_worker.contract import Host, OperationSpec
from scheduler_worker.engine.analysis.operations import plan
from scheduler_worker.engine.analysis.steps import Step, Task
from scheduler_worker.engine.placement.demands import in_milli
from scheduler_worker.engine.state.allocation import charges_for
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World

RESOURCES = ("memory_mb", "vcpu")
OVERCOMMIT = 2
_HOSTS = [(32, 192), (48, 256), (64, 384)]  # cores, GiB
_FLAVORS = {(2, 8): 2, (4, 8): 2, (4, 32): 2, (8, 16): 3, (8, 32): 3,
            (8, 64): 2, (16, 32): 2, (16, 64): 2}  # (vCPUs, GiB): frequency  # fmt: skip


def unbalanced(index):
    """Half of the hosts are nearly full, three in ten half full, and the rest nearly empty."""
    return (0.85, 0.98) if index % 10 < 5 else (0.4, 0.7) if index % 10 < 8 else (0, 0.2)


def generate(count, seed, fullness=unbalanced, scale=1):
    """`fullness` gives the range of each host's fill, and `scale` multiplies its size."""
    rng, hosts, vms = random.Random(seed), [], []
    for index in range(count):
        cores, gib = (round(each * scale) for each in rng.choice(_HOSTS))
        host = {"name": f"h{index:04}", "vcpu": cores * OVERCOMMIT, "memory_mb": gib * 1024}
        hosts.append(host)
        fill = rng.uniform(*fullness(index))
        room = {key: host[key] * fill for key in RESOURCES}
        for vcpu, size in rng.choices(list(_FLAVORS), list(_FLAVORS.values()), k=round(20 * scale)):
            vm = {"name": f"vm{len(vms):05}", "vcpu": vcpu, "memory_mb": size * 1024}
            if all(vm[key] <= room[key] for key in RESOURCES):
                room = {key: room[key] - vm[key] for key in RESOURCES}
                vms.append(vm | {"host": host["name"]})
    return {"hosts": hosts, "vms": vms}


def size(record):
    return {key: record[key] for key in RESOURCES}


def usage(cluster):
    used = {host["name"]: Counter() for host in cluster["hosts"]}
    for vm in cluster["vms"]:
        used[vm["host"]].update(size(vm))
    return used


def after(cluster, moves):
    """Each move is a VM, its source and its destination, and is checked against capacity."""
    hosts = {host["name"]: host for host in cluster["hosts"]}
    vms, used = {vm["name"]: dict(vm) for vm in cluster["vms"]}, usage(cluster)
    for name, source, target in moves:
        vm = vms[name]
        assert vm["host"] == source != target
        vm["host"] = target
        used[source].subtract(size(vm))
        used[target].update(size(vm))
        assert all(used[target][key] <= hosts[target][key] for key in RESOURCES)
    return cluster | {"vms": list(vms.values())}


def deviations(cluster):
    """Of the hosts' used shares, in percentage points."""
    used = usage(cluster)
    return [
        100 * statistics.pstdev(used[host["name"]][key] / host[key] for host in cluster["hosts"])
        for key in RESOURCES
    ]


def world_of(cluster):
    fleet = Fleet()
    fleet.define({h["name"]: Host(name=h["name"], inventory=size(h)) for h in cluster["hosts"]}, {})
    fleet.tick(0)
    world = World(fleet)
    for vm in cluster["vms"]:
        charges = charges_for("default", vm["host"], in_milli(size(vm)), {})
        world.set(
            vm["name"], {"project": "default", "site": {"host": vm["host"], "charges": charges}}
        )
    return world


def moves_of(steps):
    return [move[:3] for step in steps if isinstance(step, Step) for move in step.moves]


def rebalanced(cluster, **options):
    """Our moves, and the CPU seconds that it took to plan them."""
    world, started = world_of(cluster), time.process_time()
    spec = OperationSpec(kind="rebalance", **options)
    task = Task(spec, world.fleet.hosts.names, list(world.instances))
    return moves_of(plan(task, world)), time.process_time() - started
