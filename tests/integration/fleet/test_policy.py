"""One policy for the cell, and the site's own filters and weighers that it names."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from scheduler_worker.contract import Policy
from scheduler_worker.ledger import site
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    host,
    hosts,
    lines,
    outcome,
    park,
    rejected,
    request,
    result,
)

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "site_plugins"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the example's entry points, with any more that are given by group."""

    def install(**more):
        groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
        text = ""
        for group, points in groups.items():
            points |= more.get(group.partition(".")[2], {})
            text += f"[{group}]\n" + "".join(f"{name} = {to}\n" for name, to in points.items())
        (info := tmp_path / "site_plugins-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Name: site-plugins\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(text)
        monkeypatch.syspath_prepend(EXAMPLE)
        monkeypatch.syspath_prepend(tmp_path)
        return monkeypatch

    return install


def test_a_stored_policy_replaces_each_processes_settings(start_cell):
    cell = start_cell(strategy="pack", max_builds_per_host=1, penalty_s=0)
    cell.add_hosts(*hosts(2))
    assert not cell.client.policy().stored
    assert [result(ask(cell, name, hold_s=600)) for name in "ab"] == ["h1", "h2"]
    waits = park(cell, "c", hold_s=600)

    cell.client.put_policy({"max_builds_per_host": 2})
    assert result(outcome(cell, waits)) == "h1"
    assert result(ask(cell, "d")) == "h2"
    for project in "xyz":
        ask(cell, project, on="h1", project=project)
        ask(cell, project, action="retry")
    assert cell.client.host("h1").penalised_until

    assert "No policy is stored" in conductor(cell, "policy --delete").stdout
    assert result(ask(cell, "e", hold_s=600)) == "no_capacity"


def test_the_command_changes_only_the_fields_given(cell):
    conductor(cell, "policy --strategy pack --weight scarce=2 --max-builds-per-host 4")
    done = conductor(cell, "policy --penalty-s 0 --unset max_builds_per_host")
    assert lines(done)[1:6] == [
        "strategy pack",
        "weights scarce=2",
        "max_builds_per_host -",
        "max_attempts 3",
        "penalty_s 0",
    ]
    assert len(cell.client.call("GET", "changes", kind="policy")["items"]) == 2


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"filters": ["nope"]}, "filters: nope is not installed"),
        ({"filters": ["broken"]}, "broken cannot be loaded"),
        ({"weighers": ["strategy"]}, "is built in"),
        ({"weights": {"quiet_racks": 1}}, "unknown weigher 'quiet_racks'"),
    ],
)
def test_an_unknown_name_is_refused(cell, install, body, complaint):
    install(filters={"broken": "no_such_module:function"})
    answer = cell.http.put("/v1/policy", json=body)
    assert (answer.status_code, cell.client.policy().stored) == (422, False)
    assert complaint in answer.json()["detail"]


def test_the_example_filters_and_weighs(cell, install):
    install()
    cell.add_hosts(
        host("h1", {"rack": "r1", "cores": 64}),
        host("h2", {"rack": "r1", "cores": "16"}),
        host("h3", {"rack": "r2"}),
    )
    adopt(cell, "busy", "h1", {"vcpu": 6})
    adopt(cell, "small", "h3")
    cell.client.put_policy({"filters": ["licensed_cores"], "weighers": ["quiet_racks"]})

    assert result(ask(cell, "a")) == "h3"
    assert cell.client.explain("a")[0]["choices"][0]["best"][0]["scores"]["quiet_racks"] == 0.875
    assert result(ask(cell, "b", labels={"licensed_cores": 16})) == "h2"
    assert rejected(ask(cell, "c", labels={"licensed_cores": 8})) == {"filter licensed_cores": 3}
    counted = cell.client.capacity({"resources": {"vcpu": 1}, "labels": {"licensed_cores": 16}})
    assert (counted["fits"], counted["exact"]) == (7, True)


@pytest.mark.parametrize(
    ("kind", "plugin", "cause"),
    [
        ("filter", lambda vm, hosts: vm.labels["h1"], "KeyError: 'h1'"),
        ("filter", lambda vm, hosts: True, "one answer for each of 2 hosts"),
        ("filter", lambda vm, hosts: ["no", "no"], "must give booleans"),
        ("filter", lambda vm, hosts: hosts.attribute("host").fill("h1"), "read-only"),
        ("weigher", lambda vm, hosts: [np.nan, 1], "from 0 to 1"),
        ("weigher", lambda vm, hosts: [2, 1], "from 0 to 1"),
        ("weigher", lambda vm, hosts: [None, None], "from 0 to 1"),
    ],
)
def test_one_that_fails_admits_no_host(cell, install, kind, plugin, cause):
    patch = install(**{f"{kind}s": {"faulty": "site_plugins:faulty"}})
    patch.setattr("site_plugins.faulty", plugin, raising=False)
    cell.add_hosts(*hosts(2))
    cell.client.put_policy({f"{kind}s": ["faulty"]})
    for event in (ask(cell, "a"), cell.client.plan(request("a"))["outcome"]):
        assert event["reason"] == "internal_error"
        assert event["summary"] == f"The site's {kind} faulty failed, so it admits no host"
        assert cause in event["message"]


def test_one_that_is_not_installed_holds_requests_back_until_it_is_dropped(cell):
    cell.add_hosts(*hosts(2))
    adopt(cell, "old", "h1")
    site.store(cell.ledger, Policy(filters=["elsewhere"]), "another conductor")
    waits = park(cell, "a")
    drain = cell.client.call("POST", "drains", body={"hosts": ["h1"], "cordon": False})
    count = cell.http.post("/v1/capacity", json={"resources": {"vcpu": 1}})
    for words in (ask(cell, "b")["message"], drain["blocked"][0]["message"], count.text):
        assert "elsewhere is not installed" in words
    conductor(cell, "policy --unset filters")
    assert result(outcome(cell, waits)) == "h2"
