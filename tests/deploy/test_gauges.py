"""The gauges that the alerts rest on say what is so."""

from tests.support.servers import RedisServer, wait_until


def test_amounts_count_pools_once_and_free_room_only_where_ready(start_cell):
    cell = start_cell(workers=0)
    pool = {"inventory": {"disk_gb": 100, "thin": {"total": 5, "enforced": False}}}
    cell.client.call("PUT", "pools", "nfs", body=pool)
    host = {"inventory": {"vcpu": {"total": 4, "ratio": 2}}, "pools": ["nfs"]}
    cell.add_hosts(
        *({"name": name, **host} for name in ("ready", "overfull", "cordoned")),
        {"name": "silent", "heartbeat_s": 1, **host},
    )
    cell.client.call("POST", "hosts", "cordoned", "cordon")
    for name, vcpu in (("ready", 1.5), ("overfull", 10)):
        vm = {"host": name, "resources": {"vcpu": vcpu, "disk_gb": 20}}
        cell.client.call("PUT", "instances", f"on-{name}", body=vm)
    wait_until(lambda: cell.metrics()["scheduler_hosts{state=stale}"] == 1)

    prefixes = ("scheduler_fleet_", "scheduler_hosts")
    assert {k: v for k, v in cell.metrics().items() if k.startswith(prefixes)} == {
        "scheduler_hosts{state=ready}": 2,
        "scheduler_hosts{state=cordoned}": 1,
        "scheduler_hosts{state=stale}": 1,
        "scheduler_fleet_capacity{owner=host,resource=vcpu}": 32,
        "scheduler_fleet_used{owner=host,resource=vcpu}": 11.5,
        "scheduler_fleet_free{owner=host,resource=vcpu}": 6.5,
        "scheduler_fleet_capacity{owner=pool,resource=disk_gb}": 100,
        "scheduler_fleet_used{owner=pool,resource=disk_gb}": 40,
        "scheduler_fleet_free{owner=pool,resource=disk_gb}": 60,
        "scheduler_fleet_capacity{owner=pool,resource=thin}": 5,
        "scheduler_fleet_used{owner=pool,resource=thin}": 0,
    }


def test_a_wait_for_room_is_not_a_wait_for_a_worker(start_cell):
    cell = start_cell(workers=0)
    request = {"instance_ids": ["vm"], "resources": {"vcpu": 1}, "wait_s": 600}
    cell.http.post("/v1/placements", json=request).raise_for_status()

    def counts():
        found = cell.metrics()
        names = ("workers", "queued_requests", "waiting_requests", "pending_requests")
        return [found[f"scheduler_{name}"] for name in names]

    assert counts() == [0, 1, 0, 1]
    wait_until(lambda: cell.metrics()["scheduler_oldest_queued_seconds"] > 0)
    cell.add_worker()
    wait_until(lambda: counts() == [1, 0, 1, 1])
    wait_until(lambda: cell.metrics()["scheduler_oldest_queued_seconds"] == 0)
    assert cell.metrics()["scheduler_oldest_pending_seconds"] > 0


def test_the_survey_finds_a_host_whose_loss_cannot_be_absorbed(start_cell):
    cell = start_cell(workers=0, audit_every_s=0.2)
    cell.add_hosts(*({"name": f"h{vcpu}", "inventory": {"vcpu": vcpu}} for vcpu in (2, 8)))
    cell.client.call("PUT", "instances", "vm", body={"host": "h8", "resources": {"vcpu": 4}})
    wait_until(lambda: cell.metrics()["scheduler_unabsorbable_hosts"] == 1)
    cell.add_hosts({"name": "h4", "inventory": {"vcpu": 4}})
    wait_until(lambda: cell.metrics()["scheduler_unabsorbable_hosts"] == 0)


def test_without_the_ledger_no_figure_is_made_up(start_cell, tmp_path):
    with RedisServer(tmp_path) as server:
        cell = start_cell(workers=0, redis_url=server.url)
        assert cell.metrics()["scheduler_ledger_up"] == 1
    wait_until(lambda: cell.metrics()["scheduler_broker_up"] == 0)
    found = cell.metrics()
    assert found["scheduler_ledger_up"] == 0
    assert not found.keys() & {"scheduler_workers", "scheduler_hosts{state=ready}"}
