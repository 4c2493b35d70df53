"""The measures of speed. Each returns figures by name, ours beside its baseline."""

import time
from contextlib import nullcontext

import psutil

from scheduler_worker.ledger.unfinished import unfinished
from tests.benchmarks import http_load, workload
from tests.benchmarks.rig import BROKERS
from tests.support.servers import wait_until

REQUESTS = 20_000


def _ours(rig, hosts, broker="redis", requests=None):
    requests = requests or workload.plain(REQUESTS)
    with rig.cell(hosts, broker) as cell:
        cell.start_workers()
        drained = cell.drain(requests)
        wait_until(lambda: cell.worker_metric("scheduler_batch_size_sum") >= len(requests))
        planning = cell.worker_metric("scheduler_decision_seconds_sum")
        return {
            "per_s": drained.per_s,
            "redis_us": drained.redis_us,
            "engine_us": planning / len(requests) * 1e6,
            "placed": cell.selected() / len(requests),
            "worker_mb": psutil.Process(cell.workers[0].process.pid).memory_info().rss / 1e6,
        }


def _named(prefix, figures):
    return {f"{prefix}.{name}": value for name, value in figures.items()}


def throughput(rig):
    figures = {}
    for broker in BROKERS:
        plain = _ours(rig, 10_000, broker)
        assert plain["placed"] == 1
        figures |= _named(f"{broker}.10000", plain)
        figures |= _named(f"{broker}.mixed", _ours(rig, 10_000, broker, workload.mixed(REQUESTS)))
    refusals = _ours(rig, 10_000, requests=workload.impossible(5000))
    assert refusals["placed"] == 0
    return figures | _named("impossible", refusals)


def scale(rig):
    sizes = (_named(f"scale.{hosts}", _ours(rig, hosts)) for hosts in (10_000, 100_000))
    return {name: value for figures in sizes for name, value in figures.items()}


def accepting(rig):
    requests, figures = workload.plain(REQUESTS), {}
    with rig.cell(10_000) as cell:
        cell.start_conductor(["tests.benchmarks.noop_server"])
        cell.start_workers()
        for name in ("noop", "placements"):
            calls = [http_load.message("POST", f"/v1/{name}", body) for body in requests]
            figures[f"http.{name}.per_s"] = http_load.calls_per_second(cell.port, calls, 202)
        cell.wait_published(len(requests))
    return figures


def heartbeats(rig):
    report = {"free": {"disk_gb": 900}, "instances": [f"vm-{n:033}" for n in range(20)]}
    paths = (f"/v1/hosts/{workload.host_name(n)}/heartbeat" for n in range(10_000))
    beats = [http_load.message("POST", path, report) for path in paths]
    figures = {}
    for name in ("silent", "beating"):
        with rig.cell(10_000) as cell:
            cell.start_conductor()
            cell.start_workers()
            load = http_load.steadily(cell.port, beats, 10_000 / 30)
            with load if name == "beating" else nullcontext():
                figures[f"heartbeats.{name}.per_s"] = cell.drain(workload.plain(REQUESTS)).per_s
    return figures


def waiting(rig):
    """Both runs release 20 VMs a second, and each release has the line looked at again."""
    figures = {}
    for waiters in (0, 5000):
        with rig.cell(10_000) as cell:
            cell.start_conductor()
            cell.start_workers()
            cell.add_hosts({"name": "gpu", "inventory": {"gpu": 1, "vcpu": 64, "memory_mb": 2**18}})
            cell.client.adopt("holder", {"host": "gpu", "resources": {"gpu": 1}})
            leaving = [workload.request(f"old{n}", workload.FLAVORS[0]) for n in range(1000)]
            line = [
                workload.request(f"w{n}", (1 + n % 50, 4096, 0), wait_s=3600)
                for n in range(waiters)
            ]
            for request in line:
                request["resources"]["gpu"] = 1
            cell.drain(leaving + line)
            assert unfinished(cell.ledger).waiting == waiters
            paths = (f"/v1/instances/{request['instance_ids'][0]}" for request in leaving)
            releases = [http_load.message("DELETE", path, None) for path in paths]
            with http_load.steadily(cell.port, releases, 20, clients=2):
                time.sleep(1)
                figures[f"waiting.{waiters}.per_s"] = cell.drain(workload.plain(REQUESTS)).per_s
    return figures


def contention(rig):
    figures = {}
    for workers in (1, 4):
        with rig.cell(10_000) as cell:
            cell.start_workers(workers)
            cell.drain(workload.plain(REQUESTS, strategy="pack"))
            lost = cell.worker_metric("scheduler_claim_conflicts_total")
            cell.start_conductor()
            used = {each["host"] for event in cell.events() for each in event["selections"]}
            figures[f"pack.{workers}.lost"] = lost / (lost + REQUESTS)
            figures[f"pack.{workers}.hosts"] = len(used)
    return figures


def memory(rig):
    def in_use():
        info = redis.info("memory")
        return info["used_memory"] - info["mem_not_counted_for_evict"] - info["mem_clients_normal"]

    with rig.cell(10_000) as cell:
        redis = cell.redis.client
        cell.start_workers()
        before = in_use()
        cell.drain(workload.plain(REQUESTS))
        redis.delete(cell.subscription.name)
        with_history = in_use()
        redis.delete(cell.ledger.key("events"))
        with_outcomes = in_use()
        for pattern in ("outcome:*", "history:*"):
            redis.delete(*redis.keys(cell.ledger.key(pattern)))
        without = in_use()
    return {
        "bytes.allocation": (without - before) / REQUESTS,
        "bytes.decision": (with_history - with_outcomes) / REQUESTS,
        "bytes.outcome": (with_outcomes - without) / REQUESTS,
    }
