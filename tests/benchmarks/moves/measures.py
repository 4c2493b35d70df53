"""How good and how quick the plans of moves are. Each measure returns figures by name."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import mean, median

import psutil

from conductor.files.import_data import ImportData
from conductor.service.cell import Cell
from conductor.service.importing import run_import
from scheduler_worker.contract import Request
from scheduler_worker.engine.analysis.making_room import Adviser
from scheduler_worker.engine.explain.outcome import Change
from tests.benchmarks.moves import clusters, exact, ganeti
from tests.benchmarks.moves.clusters import RESOURCES, after, generate, rebalanced, size
from tests.support.shorthand import ask

_CLUSTERS = 40
_MOVES = 100


def balance(rig):
    return _evened_out("balance", lambda cluster: rebalanced(cluster, max_moves=50))


def hbal(rig):
    return _evened_out("hbal", lambda cluster: ganeti.rebalanced(cluster, 50))


def _evened_out(name, planner):
    cluster = generate(50, seed=1)
    moves, seconds = planner(cluster)
    left = {f"{name}.{n}": sum(clusters.deviations(after(cluster, moves[:n]))) for n in (10, 50)}
    return left | {f"{name}.cpu_s": seconds}


def planning(rig, hosts=10_000):
    """A preview on a real cell with ten VMs to a host, and on one of a tenth of the size."""
    figures = {}
    for name, cluster in (("small", _ten_to_a_host(hosts // 10)), ("large", _ten_to_a_host(hosts))):
        found = {"engine_s": rebalanced(cluster, max_moves=_MOVES)[1]}
        with rig.cell() as cell:
            run_import(Cell(cell.settings), _as_import(cluster), dry_run=False)
            cell.start_conductor()
            cell.start_workers()
            found["conductor_s"] = _cpu_for_a_preview(cell, cluster)
            found |= _placing_meanwhile(cell)
        figures |= {f"planning.{name}.{key}": value for key, value in found.items()}
    return figures


def _ten_to_a_host(hosts):
    cluster = generate(hosts, seed=1, scale=1.7)
    return cluster | {"vms": random.Random(1).sample(cluster["vms"], 10 * hosts)}


def _as_import(cluster):
    hosts = [{"name": host["name"], "inventory": size(host)} for host in cluster["hosts"]]
    vms = [
        {"instance_id": vm["name"], "host": vm["host"], "resources": size(vm)}
        for vm in cluster["vms"]
    ]
    return ImportData(hosts=hosts, instances=vms)


def _preview(cell):
    steps = cell.client.preview_operation({"kind": "rebalance", "max_moves": _MOVES})["steps"]
    assert len(steps) == _MOVES
    return [(move["instance_id"], move["from"], move["to"]) for [move] in steps]


def _cpu_for_a_preview(cell, cluster):
    """A conductor loads the hosts only for its first, so that is of one host and is not counted."""
    cell.client.preview_operation({"kind": "rebalance", "hosts": [cluster["hosts"][0]["name"]]})
    conductor = psutil.Process(cell.conductors[0].process.pid)
    before = sum(conductor.cpu_times()[:2])
    moves = _preview(cell)
    seconds = sum(conductor.cpu_times()[:2]) - before
    after(cluster, moves)
    return seconds


def _placing_meanwhile(cell):
    """One VM after another, through the conductor that is planning."""
    names = (f"new{number}" for number in count())

    def wait_ms():
        started = time.perf_counter()
        assert ask(cell, next(names))["type"] == "placement.selected"
        return 1000 * (time.perf_counter() - started)

    idle, busy = [wait_ms() for _ in range(50)], []
    with ThreadPoolExecutor() as pool:
        preview = pool.submit(_preview, cell)
        while not preview.done():
            busy.append(wait_ms())
        preview.result()
    return {
        "placed": len(busy),
        "idle_ms": median(idle),
        "busy_ms": median(busy),
        "slowest_ms": max(busy),
    }


def optimum(rig):
    room = _making_room()
    solved = [(ours, best) for ours, best in room if ours]
    emptied = [_emptying(generate(10, seed, lambda _: (0.2, 0.8))) for seed in range(_CLUSTERS)]
    return {
        "room.found": len(solved) / len(room),
        **_compared("room", solved),
        **_compared("emptied", emptied),
    }


def _making_room():
    """Our moves and the fewest, where the VM is refused and some moves would make room for it."""
    found, rng = [], random.Random(1)
    while len(found) < _CLUSTERS:
        cluster = generate(8, rng.random(), lambda _: (0.55, 0.95))
        vcpu, gib = rng.choice([(32, 128), (48, 192), (32, 256), (64, 256)])
        wanted = {"vcpu": vcpu, "memory_mb": gib * 1024}
        request = Request(instance_ids=["large"], resources=wanted)
        refusal = Adviser(clusters.world_of(cluster)).plan(request).refusal
        if refusal and (best := exact.fewest_moves(cluster, wanted)):
            moves = next((r.value.moves for r in refusal.remedies if r.change is Change.MOVES), [])
            used = clusters.usage(after(cluster, [move[:3] for move in moves]))
            assert not moves or any(
                all(used[host["name"]][key] + wanted[key] <= host[key] for key in RESOURCES)
                for host in cluster["hosts"]
            )
            found.append((len(moves), best))
    return found


def _emptying(cluster):
    """How many hosts we empty, and the most that can be."""
    ended = after(cluster, rebalanced(cluster, goal="consolidate")[0])
    before, left = (len({vm["host"] for vm in each["vms"]}) for each in (cluster, ended))
    return before - left, before - exact.fewest_hosts(cluster)


def _compared(name, pairs):
    ours, best = map(sum, zip(*pairs, strict=True))
    gap = mean(abs(found - least) / least for found, least in pairs)
    return {f"{name}.ours": ours, f"{name}.best": best, f"{name}.gap": gap}
