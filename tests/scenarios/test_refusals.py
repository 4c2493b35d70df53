"""A refusal accounts for every host, and says by how much the nearest ones missed."""

import json

import pytest

from tests.support.servers import wait_until
from tests.support.shorthand import ask, host, hosts, rejected, request, result, rule


def test_the_log_alone_says_which_vms_failed_and_why(start_processes):
    cell = start_processes()
    small = [host(f"s{n:02}", memory_mb=1000 + n) for n in range(19)]
    cell.add_hosts(*small, host("tagged", {"ssd": True}, memory_mb=500))

    failed = ask(cell, "a b c", resources={"memory_mb": 2000})
    for name in "xyz":
        ask(cell, name, resources={"memory_mb": 1}, constraints=[rule("ssd", True)])
    wait_until(lambda: '"instance_id":"z"' in cell.workers[0].log.read_text())
    log = cell.logs(cell.workers[0])

    [line] = [each for each in log if each.get("request_id") == failed["request_id"]]
    assert (line["level"], line["instance_ids"]) == ("warning", ["a", "b", "c"])
    assert line["message"].startswith("Not enough memory_mb")
    closest = [(near["host"], near["needed"], near["available"]) for near in line["closest"]]
    assert closest == [("s18", 2000, 1018), ("s17", 2000, 1017), ("s16", 2000, 1016)]
    for name in "abc":
        assert [each["outcome"] for each in cell.client.explain(name)] == [failed]

    placed = [(e["level"], e["instance_id"], e["host"]) for e in log if e["event"] == "placed"]
    assert placed == [("info", name, "tagged") for name in "xyz"]
    # Three requests met the narrow rule, and it is named once.
    narrow = [(e["level"], e["rule"], e["hosts_left"]) for e in log if "hosts_left" in e]
    assert narrow == [("warning", "ssd = true", 1)]


@pytest.mark.parametrize("thin", [{"ratio": 2}, {"enforced": False}], ids=["ratio", "unenforced"])
def test_hosts_that_lack_only_disk_are_counted_and_take_a_thin_one(cell, thin):
    def kind(prefix, count, hypervisor="kvm", **changes):
        inventory = {"vcpu": 8, "memory_mb": 8192, "disk_gb": 100} | changes
        return [host(f"{prefix}{n}", {"hv": hypervisor}, **inventory) for n in range(count)]

    others = [*kind("xen", 9, "xen"), *kind("cpu", 10, vcpu=2), *kind("ram", 9, memory_mb=1024)]
    full = kind("disk", 24)
    running = [
        {"instance_id": each["name"], "host": each["name"], "resources": {"disk_gb": 80}}
        for each in full
    ]
    cell.client.call("POST", "imports", body={"hosts": others + full, "instances": running})
    vm = {"resources": {"vcpu": 4, "memory_mb": 4096, "disk_gb": 50}}
    vm["constraints"] = [rule("hv", "kvm")]

    event = ask(cell, "vm", **vm)
    assert (result(event), event["hosts_total"]) == ("no_capacity", 52)
    assert rejected(event) == {"hv = kvm": 9, "vcpu": 10, "memory_mb": 9, "disk_gb": 24}
    assert event["message"].startswith(
        "Not enough disk_gb: needs 50 GiB; closest are disk0 (20 GiB free)"
    )

    cell.add_hosts(*kind("disk", 24, disk_gb={"total": 100, **thin}))
    fitting = {v["host"] for v in cell.client.plan(request("vm", **vm))["hosts"] if v["fits"]}
    assert fitting == {each["name"] for each in full}
    assert result(ask(cell, "vm", **vm)) == "disk0"


def test_hosts_are_counted_under_each_cause_and_the_closest_show_their_shortfall(cell):
    cell.add_hosts(*(host(f"plain{n}", memory_mb=9000) for n in range(13)))
    cell.add_hosts(*(host(f"ssd{n}", {"disk": "ssd"}, memory_mb=9000) for n in range(7)))
    for n in range(7):
        ask(cell, f"old{n}", on=f"ssd{n}", resources={"memory_mb": 5000 + n})

    event = ask(cell, "vm", resources={"memory_mb": 8000}, constraints=[rule("disk", "ssd")])
    assert (result(event), event["retryable"], event["hosts_total"]) == ("no_capacity", True, 20)
    assert rejected(event) == {"disk = ssd": 13, "memory_mb": 7}
    assert event["closest"] == [
        {"host": f"ssd{n}", "rule": "memory_mb", "needed": 8000, "available": 4000 - n}
        for n in range(3)
    ]
    assert "ssd0" not in event["summary"]


def test_a_thin_disk_that_is_really_nearly_full_is_refused_with_both_figures(cell):
    cell.add_hosts(host("h1", disk_gb={"total": 100, "ratio": 2, "min_free": 10}))
    ask(cell, "old", resources={"disk_gb": 50})
    cell.client.heartbeat("h1", free={"disk_gb": 3})

    event = ask(cell, "vm", resources={"disk_gb": 20})
    assert (result(event), rejected(event)) == ("no_capacity", {"disk_gb min_free": 1})
    assert "3 GiB really free, under the minimum of 10 GiB, though 150 GiB is" in event["message"]

    cell.client.heartbeat("h1", free={"disk_gb": 10})
    assert result(ask(cell, "vm", resources={"disk_gb": 20})) == "h1"


def test_room_that_is_scattered_over_hosts_is_pointed_out(cell):
    cell.add_hosts(*hosts(2, gpu=8))
    ask(cell, "a b", resources={"gpu": 6})

    event = ask(cell, "vm", resources={"gpu": 4})
    assert result(event) == "no_capacity"
    assert event["message"].endswith("4 gpu are free in all, but at most 2 on one host")


def test_an_amount_that_is_no_amount_is_rejected_before_it_is_queued(start_cell):
    cell = start_cell(workers=0)
    for amount in ("512m", -1, float("nan"), True):
        body = json.dumps(request("vm", resources={"memory_mb": amount}))
        answer = cell.http.post(
            "/v1/placements", content=body, headers={"content-type": "application/json"}
        )
        assert answer.status_code == 422, amount
        assert "resources.memory_mb" in answer.json()["detail"]
        assert "a number from 0 to" in answer.json()["detail"]
    assert list(cell.client.items("pending")) == cell.events() == []
