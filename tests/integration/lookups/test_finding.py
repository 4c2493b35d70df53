"""Who uses what, what is in a group, what is moving, and what runs on the fullest host."""

import re

import pytest

from conductor import ApiError
from conductor.service.lookups import groups as group_lookup
from scheduler_worker.contract.sizes import spell_ratio
from tests.support.cells import ThreadCell
from tests.support.shorthand import GIB, adopt, ask, conductor, group, host, lines, printed

DB = group("anti-affinity", "db", scope="rack")


@pytest.fixture(scope="module")
def cell(redis_server):
    """For tests that change nothing."""
    with ThreadCell(redis_server.url).start() as cell:
        cell.add_hosts(
            host("h1", {"rack": "r1", "flags": ["a", "b"]}, vcpu=8, memory_mb=64 * GIB),
            host("h2", {"rack": "r1", "flags": ["a"]}, vcpu=32, memory_mb=16 * GIB),
            host("h3", {"rack": "r2"}, vcpu=8, memory_mb=2048 * GIB),
            host("h4", vcpu=8),
        )
        cell.client.put_quota("web", {"vcpu": 10, "instances": 8})
        cell.client.put_quota("idle", {"memory_mb": 4 * GIB})
        for name, on in (("db-1", "h1"), ("db-2", "h2")):
            adopt(cell, name, on, {"vcpu": 2, "memory_mb": 12 * GIB}, project="web", groups=[DB])
        adopt(cell, "db-3", "h3", project="w*", groups=[DB])
        adopt(cell, "lost", "h4", project="db", groups=[group("affinity", "web", scope="rack")])
        pair = [group("anti-affinity", "pair", max_per_domain=2)]
        left = [group("partition", "sides", partition="left")]
        ask(cell, "p1 p2", on="h1", project="db", groups=pair + left)
        ask(cell, "held", on="h4", project="db", hold_s=600)
        ask(cell, "db-3", action="move", on="h1", request_id="mv")
        cell.client.cordon("h4")
        yield cell


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"project": "web"}, "db-1 db-2"),
        ({"project": "db"}, "held lost p1 p2"),
        ({"project": "w*"}, "db-3"),
        ({"project": "nobody"}, ""),
        ({"group": "db"}, "db-1 db-2 db-3"),
        ({"group": "db", "project": "web"}, "db-1 db-2"),
        ({"group": "web", "project": "db"}, "lost"),
        ({"state": "moving"}, "db-3"),
        ({"state": "moving", "project": "web"}, ""),
        ({"state": "held"}, "held"),
        ({"state": "active", "project": "db"}, "lost p1 p2"),
        ({"state": "active", "host": "h1"}, "db-1 p1 p2"),
    ],
)
def test_instances_are_narrowed(cell, query, found):
    assert sorted(vm.instance_id for vm in cell.client.instances(**query)) == found.split()
    paged = cell.client.items("instances", **query, limit=1)
    assert sorted(vm["instance_id"] for vm in paged) == found.split()


def test_a_move_is_listed_until_it_ends(start_cell):
    cell = start_cell()
    cell.add_hosts(host("h1"), host("h2"))
    ends = (cell.client.confirm, cell.client.abort, cell.client.release)
    for number, end in enumerate(ends):
        adopt(cell, f"vm{number}", "h1")
        claim = ask(cell, f"vm{number}", action="move")["request_id"]
        said = lines(conductor(cell, "instances --state moving"))[-1]
        assert re.fullmatch(rf"vm{number} awaits --claim {claim} \(for \d+s now\)", said)
        end(f"vm{number}", claim)
        assert not cell.ledger.client.exists(cell.ledger.key("moves"))

    for name in ("vm1", "vm0"):
        ask(cell, name, action="move")
    rows = lines(conductor(cell, "instances --state moving"))[1:3]
    assert [row.split()[0] for row in rows] == ["vm1", "vm0"]


def test_use_by_project_is_set_against_its_quota(cell):
    assert lines(conductor(cell, "usage")) == [
        "Project VMs vcpu memory Of its quota",
        "db 4 4",
        "idle 0 0/4 GiB 0% of memory",
        "w* 1 1",
        "web 2/8 4/10 24 GiB 40% of vcpu",
    ]
    assert next(cell.client.usage(sort="memory_mb")).name == "web"
    [one] = cell.client.items("usage", name="w*")
    assert (one["name"], one["used"], one["share"]) == ("w*", {"vcpu": 1}, None)


def test_use_by_an_attribute_adds_up_its_hosts(cell):
    assert lines(conductor(cell, "usage --by rack --sort fullest")) == [
        "rack Hosts VMs vcpu memory Fullest",
        "r1 2 5 7/40 24/80 GiB 30% of memory",
        "(none) 1 2 2/8 25% of vcpu",
        "r2 1 1 1/8 0/2 TiB 12% of vcpu",
    ]
    found = cell.client.items("usage", by="flags", limit=1)
    assert [(each["name"], each["hosts"]) for each in found] == [("a", 2), ("b", 1), (None, 2)]
    with pytest.raises(ApiError, match="No host has the attribute rak"):
        list(cell.client.usage("rak"))
    with pytest.raises(ApiError, match=r"sort: takes one of name, fullest, .*memory_mb, not ram"):
        list(cell.client.usage("rack", sort="ram"))


@pytest.mark.parametrize("most_read", [1, 1000])
def test_groups_are_broken_exactly_when_the_audit_says_so(cell, monkeypatch, most_read):
    monkeypatch.setattr(group_lookup, "_MOST_READ", most_read)
    every = [each.model_dump() for each in cell.client.groups()]
    keys = [f"{each['project']}/{each['name']}" for each in every]
    assert keys == ["db/pair", "db/sides", "db/web", "w*/db", "web/db"]
    assert list(cell.client.items("groups", limit=2)) == every
    broken = list(cell.client.items("groups", broken=True, limit=1))
    assert broken == [each for each in every if each["broken"]] == [every[2], every[4]]
    audited = [f["detail"] for f in cell.client.call("GET", "audit")["findings"]]
    assert audited == [f"is broken: {each['fault']}" for each in broken]
    assert every[1]["partitions"] == {"p1": "left", "p2": "left"}
    [moving] = cell.client.groups("w*")
    assert (moving.size, moving.domains) == (1, {"r1": ["db-3"], "r2": ["db-3"]})


def test_a_group_shows_its_members_by_domain(cell):
    assert lines(conductor(cell, "groups db --project web")) == [
        "db of project web: anti-affinity by rack",
        "2 VMs; broken: db-1, db-2 share the rack r1",
        "rack Members",
        "r1 db-1, db-2",
    ]


def test_hosts_are_narrowed_and_sorted(cell):
    def names(**query):
        return " ".join(each["name"] for each in cell.client.items("hosts", **query, limit=1))

    assert names(sort="fullest") == "h2 h1 h4 h3"
    assert names(sort="instances", state="ready") == "h1 h2 h3"
    assert names(sort="memory") == names(sort="memory_mb") == "h1 h2 h3 h4"
    assert (names(state="cordoned"), names(state="stale")) == ("h4", "")
    assert lines(conductor(cell, "hosts --where 'rack = r1' --sort vcpu --show flags"))[1:] == [
        "h1 ready 4 5/8 12/64 GiB [a, b]",
        "h2 ready 1 2/32 12/16 GiB [a]",
    ]
    with pytest.raises(ApiError, match="after: "):
        cell.client.call("GET", "hosts", sort="fullest", after="h1")


def test_the_fullest_host_shows_its_vms(cell):
    assert lines(conductor(cell, "hosts --sort fullest -n 1 --vms --show r*")) == [
        "Host State VMs vcpu memory rack",
        "h2 ready 1 2/32 12/16 GiB r1",
        "Instance Host State Project Resources",
        "db-2 h2 active web vcpu 2, memory 12 GiB",
    ]
    [found] = printed(conductor(cell, "hosts --sort fullest -n 1 --vms --json"))
    assert found["used"]["memory_mb"] == found["vms"][0]["resources"]["memory_mb"] == 12 * GIB


def test_the_same_change_to_many_hosts_is_one_line_of_the_log(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*(host(f"h{n}", {"rack": f"r{n % 2}"}) for n in range(6)))
    conductor(cell, "label --where 'rack exists' rack=r9 ssd=true")
    conductor(cell, "label h1 ssd=false")
    conductor(cell, "cordon h1 h2 --reason fan")
    assert [line.partition("anonymous ")[2] or line for line in lines(conductor(cell, "log -n 3"))][
        1:
    ] == [
        'edited host h0, h1, h2 and 3 more attributes.rack = "r9" (was various)',
        "attributes.ssd = true",
        "edited host h1 attributes.ssd = false (was true)",
        "cordoned host h1, h2 fan",
    ]
    merged = cell.client.items("changes", merge=True, limit=1)
    assert sum(each.get("merged", 1) for each in merged) == len(list(cell.client.changes()))
    assert 'attributes.rack = "r9" (was "r1")' in conductor(cell, "log h3").stdout
    assert len(printed(conductor(cell, "log -n 9 --json"))) == 9


@pytest.mark.parametrize(
    ("resource", "amounts", "text"),
    [
        ("memory_mb", [512], "512 MiB"),
        ("memory_mb", [1536], "1.5 GiB"),
        ("memory_mb", [0, 130_560], "0/127.5 GiB"),
        ("memory_mb", [512, 2**21], "0.0005/2 TiB"),
        ("disk_gb", [1000, 1020], "1000/1020 GiB"),
        ("memory_mb", [4095, 4096], "3.999/4 GiB"),
        ("disk_gb", [2000], "1.95 TiB"),
        ("disk_gb", [470.933], "470.9 GiB"),
        ("gpu", [0.25, 4096], "0.25/4096"),
    ],
)
def test_sizes_are_spelt_in_the_largest_unit_that_fits(resource, amounts, text):
    assert spell_ratio(resource, *amounts) == text
