"""Hosts edited in place, selected and removed."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.access import detail
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    group,
    host,
    hosts,
    lines,
    printed,
    result,
    rule,
    used,
)


def attributes(cell):
    return {each.name: each.attributes for each in cell.client.hosts()}


def test_what_an_operator_sets_outlives_an_agent_and_an_import_until_it_is_handed_back(cell):
    client = cell.client
    client.put_host(host("h1", {"rack": "r1", "cpu.old": True}, vcpu=8))
    patch = {
        "attributes": {"rack": "r9", "cpu.old": None},
        "inventory": {"vcpu": {"ratio": 2}},
        "projects": ["bank"],
    }
    assert client.patch_host("h1", patch).overrides == patch

    later = host("h1", {"rack": "r2", "cpu.old": True, "kernel": "6"}, vcpu=16)
    for redefine in (client.put_host, cell.add_hosts):
        redefine(later)
        now = client.host("h1")
        assert (now.attributes, now.capacity) == ({"rack": "r9", "kernel": "6"}, {"vcpu": 32})
    assert result(ask(cell, "other")) != "h1"
    assert result(ask(cell, "vm", project="bank", constraints=[rule("rack", "r9")])) == "h1"

    assert client.revert_host("h1", "attributes.cpu.old").attributes["cpu.old"] is True
    assert conductor(cell, "revert h1 --field inventory").exit_code == 0
    shown = lines(conductor(cell, "hosts h1"))
    assert "set by an operator attributes.rack, projects" in shown
    assert lines(conductor(cell, "revert h1")) == ["Reverted 1 host"]
    now = client.host("h1")
    assert (now.attributes, now.projects, now.overrides) == (later["attributes"], [], {})


def test_an_agents_definition_that_an_override_makes_impossible_is_refused(cell):
    cell.client.put_host(host("h1", memory_mb=100))
    cell.client.patch_host("h1", {"inventory": {"memory_mb": {"reserved": 50}}})
    answer = cell.http.put("/v1/hosts/h1", json=host("h1", memory_mb=10))
    assert "what an operator has set on it: inventory.memory_mb: reserved" in detail(answer, 409)


@pytest.mark.parametrize(
    ("patch", "status", "cause"),
    [
        ({"colour": None}, 422, "colour: unknown field"),
        ({"state": "ready"}, 422, "state: cannot be edited"),
        ({"name": "h2"}, 422, "the path says h1"),
        ({"attributes": {"host": "h2"}}, 422, "attributes.host"),
        ({"attributes": {"a": {"b": 1}}}, 422, "attributes.a: takes text"),
        ({"inventory": None}, 422, "inventory: is required"),
        ({"inventory": {"gpu": {"ratio": 2}}}, 422, "inventory.gpu.total: is required"),
        ([], 422, "object"),
        ({"inventory": {"vcpu": None}}, 409, "its vcpu is in use"),
        ({"attributes": {"new": 1, "rack": "r2"}}, 409, "rack scopes the group g"),
    ],
)
def test_a_bad_patch_changes_nothing(cell, patch, status, cause):
    cell.client.put_host(host("h1", {"rack": "r1"}))
    adopt(cell, "vm", "h1", groups=[group("anti-affinity", scope="rack")])
    before = cell.client.host("h1")
    assert cause in detail(cell.http.patch("/v1/hosts/h1", json=patch), status)
    assert cell.client.host("h1") == before


def test_patches_and_an_agent_at_once_lose_nothing(cell):
    cell.client.put_host(host("h1"))

    def edit(number):
        cell.client.patch_host("h1", {"attributes": {f"a{number}": number}})
        cell.client.put_host(host("h1", vcpu=number + 1))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(edit, range(24)))
    assert attributes(cell) == {"h1": {f"a{number}": number for number in range(24)}}


def test_hosts_are_labelled_by_name_or_by_a_constraint(cell):
    cell.add_hosts(*hosts(3, attributes={"rack": "r1"}), host("far", {"rack": "r2"}))
    done = conductor(cell, "label h1 far qemu=8.10 ssd=true 'flags[]=a,b'")
    assert lines(done) == ["Labelled 2 hosts"]
    done = conductor(cell, "label --where 'rack = r1' --where 'host != h3' --remove ssd")
    assert lines(done) == ["Labelled 1 host; 1 needed no change"]
    typed = {"qemu": "8.10", "flags": ["a", "b"]}
    assert attributes(cell) == {
        "far": {"rack": "r2", "ssd": True, **typed},
        "h1": {"rack": "r1", **typed},
        "h2": {"rack": "r1"},
        "h3": {"rack": "r1"},
    }
    assert [each.name for each in cell.client.hosts([rule("rack", "r2")])] == ["far"]
    paged = cell.client.items("hosts", where='[{"attribute": "rack", "op": "exists"}]', limit=3)
    assert [each["name"] for each in paged] == ["far", "h1", "h2", "h3"]
    assert [h["state"] for h in printed(conductor(cell, "cordon --where 'ssd exists' --json"))] == [
        "cordoned"
    ]


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("label h1 typo a=1", 1, "There is no host typo"),
        ("label --where 'rack = r9' a=1", 1, "No host has rack = r9"),
        ("label a=1", 2, "either the hosts' names or --where"),
        ("label h1 --where 'host = h1' a=1", 2, "either the hosts' names or --where"),
        ("label h1 a=", 2, "use --remove NAME"),
        ("label h1 a=1 --remove a", 2, "a is given twice"),
        ("remove h1 h2", 1, "h2 is not empty"),
    ],
)
def test_a_mistaken_command_changes_no_host(cell, line, status, cause):
    cell.add_hosts(*hosts(2))
    adopt(cell, "vm", "h2")
    done = conductor(cell, line)
    assert (done.exit_code, attributes(cell)) == (status, {"h1": {}, "h2": {}})
    assert cause in done.stderr


def test_a_selection_that_is_malformed_or_too_costly_is_refused(cell):
    cell.add_hosts(*hosts(1000))
    costly = json.dumps([rule("host", f"(?:.?){{1000}}{n}", "regex") for n in range(2)])
    for where, cause in {costly: "too costly", "rack = r1": "where: ", "[{}]": "where: "}.items():
        assert cause in detail(cell.http.get("/v1/hosts", params={"where": where}), 422)


def test_a_host_that_refuses_a_label_stops_no_other(cell):
    cell.add_hosts(*hosts(2, attributes={"rack": "r1"}))
    adopt(cell, "vm", "h1", groups=[group("anti-affinity", scope="rack")])
    done = conductor(cell, "label h1 h2 rack=r2")
    assert (done.exit_code, lines(done)) == (1, ["Labelled 1 host"])
    assert "Cannot redefine host h1" in done.stderr


def test_a_cordoned_host_that_was_removed_comes_back_cordoned(cell):
    cell.add_hosts(*hosts(2))
    cell.client.cordon("h1", "scrap")
    assert (lines(conductor(cell, "remove h1 h2")), used(cell)) == (["Removed 2 hosts"], {})
    assert cell.client.put_host(host("h1")).cordon_reason == "scrap"
    assert cell.client.put_host(host("h2")).state == "ready"

    cell.client.uncordon("h1")
    cell.client.remove_host("h1")
    assert cell.client.put_host(host("h1")).state == "ready"
