"""What `conductor capacity` says, against what real requests then do."""

from tests.support.shorthand import (
    adopt,
    ask,
    ask_at_once,
    conductor,
    group,
    host,
    lines,
    printed,
    request,
    result,
    rule,
)


def test_exactly_as_many_requests_are_placed_as_were_counted(cell):
    cell.client.put_pool({"name": "nfs", "inventory": {"disk_gb": 70}})
    sizes = {"h1": ("r1", 4), "h2": ("r1", 9), "h3": ("r2", 7), "h4": ("r3", 1)}
    cell.add_hosts(
        *(host(n, {"rack": r}, ["nfs"], vcpu=v, memory_mb=100) for n, (r, v) in sizes.items())
    )
    cell.client.put_quota("ci", {"instances": 5})
    two_a_rack = group("anti-affinity", scope="rack", max_per_domain=2)
    cases = [
        ({"resources": {"vcpu": 2}}, 9, "vcpu"),
        ({"resources": {"vcpu": 1, "memory_mb": 50}}, 7, "memory_mb"),
        ({"resources": {"vcpu": 1, "disk_gb": 20}}, 3, "disk_gb"),
        ({"resources": {"vcpu": 2}, "constraints": [rule("rack", "r1")]}, 6, "vcpu"),
        ({"resources": {"vcpu": 1}, "groups": [two_a_rack]}, 5, "anti-affinity"),
        ({"resources": {"vcpu": 1}, "groups": [group("affinity", scope="rack")]}, 13, "vcpu"),
        ({"resources": {"vcpu": 1}, "project": "ci"}, 5, "quota instances"),
    ]
    for spec, fits, limit in cases:
        answer = cell.client.capacity(spec)
        assert (answer["fits"], answer["exact"]) == (fits, True), spec
        assert limit in answer["limited_by"]

        events = ask_at_once(cell, [request(f"vm{n}", **spec) for n in range(fits + 2)])
        placed = [event["instance_ids"][0] for event in events if "selections" in event]
        assert (len(placed), cell.client.capacity(spec)["fits"]) == (fits, 0), spec
        for name in placed:
            cell.client.release(name)


def test_the_count_is_split_by_an_attribute_that_must_exist(cell):
    cell.add_hosts(host("h1", {"zone": "a"}), host("h2", {"zone": "b"}, vcpu=4), host("h3"))
    assert lines(conductor(cell, "capacity --vcpu 4 --by zone --no-loss")) == [
        "5 more fit; limited by vcpu",
        "zone Fit Limited by",
        "a 2 vcpu",
        "b 1 vcpu",
        "(none) 2 vcpu",
    ]
    for line in ("capacity --vcpu 4 --by zon", "capacity --loss-of zon"):
        done = conductor(cell, line)
        assert (done.exit_code, done.stderr) == (1, "Error: No host has the attribute zon\n")


def test_a_host_can_be_lost_where_its_rack_cannot_and_real_moves_agree(cell):
    racks = {"h1": "r1", "h2": "r1", "h3": "r2"}
    cell.add_hosts(*(host(name, {"rack": rack}, vcpu=4) for name, rack in racks.items()))
    for name, on in {"a": "h1", "b": "h2"}.items():
        adopt(cell, name, on, {"vcpu": 3})

    [answer] = printed(conductor(cell, "capacity --json"))
    by_host, by_rack = answer["losses"]
    assert (by_host["absorbable"], by_rack["absorbable"]) == (True, False)
    assert [(each["domain"], each["stranded"]) for each in by_rack["at_risk"]] == [("r1", ["b"])]
    assert "The loss of 1 of 2 racks could not be absorbed" in lines(conductor(cell, "capacity"))

    for name in ("h1", "h2"):
        cell.client.cordon(name)
    assert [result(ask(cell, name, action="move")) for name in "ab"] == ["h3", "no_capacity"]


def test_a_zone_that_alone_reaches_a_pool_cannot_be_lost(cell):
    for zone in "ab":
        cell.client.put_pool({"name": f"ceph-{zone}", "inventory": {"disk_gb": 900}})
        cell.add_hosts(*(host(f"{zone}{n}", {"zone": zone}, [f"ceph-{zone}"]) for n in (1, 2)))
    cell.client.adopt("vm", {"host": "a1", "resources": {"vcpu": 1, "disk_gb": 500}})
    assert cell.client.call("GET", "resilience", scope="host")["absorbable"]
    [risk] = cell.client.call("GET", "resilience", scope="zone")["at_risk"]
    assert (risk["domain"], risk["stranded"]) == ("a", ["vm"])
    assert risk["message"] == "Its data is in ceph-a, which no surviving host reaches"
