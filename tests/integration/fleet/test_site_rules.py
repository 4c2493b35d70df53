"""Site rules: they bind every decision, and are named where they do."""

import pytest

from conductor.service import auditing
from scheduler_worker.contract import limits
from tests.support.servers import wait_until
from tests.support.shorthand import (
    PausedWorker,
    adopt,
    ask,
    conductor,
    findings,
    host,
    lines,
    outcome,
    park,
    rejected,
    request,
    result,
    rule,
    status,
)

WINDOWS = {"os": "windows"}
LICENSED = {
    "name": "windows",
    "when": [rule("labels.os", "windows")],
    "require": [rule("licence", "windows")],
}


@pytest.fixture
def cell(cell):
    cell.add_hosts(
        host("h1", {"licence": "none-bought"}), host("h2", {"licence": "windows"}, vcpu=4)
    )
    return cell


def test_a_rule_binds_requests_dry_runs_counts_and_drains(cell):
    cell.client.put_rule(LICENSED)
    queued = request("queued", labels=WINDOWS)
    cell.publish(queued)
    wait_until(lambda: status(cell, "GET", "instances/queued") == 200)

    assert result(outcome(cell, queued["request_id"])) == "h2"
    assert result(ask(cell, "linux", labels={"os": "linux"})) == "h1"
    assert result(cell.client.plan(request("a", labels=WINDOWS))["outcome"]) == "h2"
    assert cell.client.capacity({"resources": {"vcpu": 1}, "labels": WINDOWS})["fits"] == 3
    assert cell.client.explain("queued")[0]["choices"][0]["rules"] == ["rule windows"]
    blocked = cell.client.call("POST", "drains", body={"hosts": ["h2"], "cordon": False})["blocked"]
    assert "rule windows" in blocked[0]["message"]


def test_a_refusal_names_the_rule_and_no_remedy_drops_it(cell):
    cell.client.put_rule(LICENSED)
    event = ask(cell, "a", on="h1", labels=WINDOWS)
    assert (event["reason"], rejected(event)) == ("never_fits", {"host = h1": 1, "rule windows": 1})
    assert "rule windows" in event["summary"]
    assert not {"h1", "none-bought"} & set(event["summary"].replace(",", " ").split())
    assert "h1 (rule windows: has licence none-bought)" in event["message"]
    assert [each["text"] for each in event["remedies"]] == ["fits without `host = h1`"]


def test_a_remedy_is_tried_under_the_rules_that_it_would_bring_in(cell):
    small = {"when": [rule("resources.vcpu", 8, "<=")], "require": [rule("tier", "small")]}
    assert ask(cell, "a", resources={"vcpu": 9})["remedies"]
    cell.client.put_rule({"name": "small", **small})
    assert ask(cell, "a", resources={"vcpu": 9})["remedies"] == []


def test_what_was_planned_before_a_change_is_planned_again(cell):
    selection = PausedWorker(cell, request("a", labels=WINDOWS))
    cell.client.put_rule(LICENSED)
    assert (selection.intended, selection.finish()) == (["h1"], ["h2"])

    refusal = PausedWorker(cell, request("b", on="h1", labels=WINDOWS))
    cell.client.delete_rule("windows")
    assert (refusal.intended, refusal.finish()) == (["never_fits"], ["h1"])


def test_deleting_a_rule_wakes_the_waiting_line(cell):
    cell.client.put_rule(LICENSED)
    adopt(cell, "full", "h2", {"vcpu": 4})
    waits = park(cell, "a", labels=WINDOWS)
    cell.client.delete_rule("windows")
    assert result(outcome(cell, waits)) == "h1"


def test_a_rule_keeps_moves_in_their_zone(cell):
    cell.add_hosts(host("h1", {"zone": "a"}), host("h2", {"zone": "b"}))
    adopt(cell, "a", "h1")
    cell.client.put_rule({"name": "zones", "keep": ["zone"]})
    event = ask(cell, "a", action="move", keep=["zone"])
    assert (rejected(event), event["remedies"]) == ({"current host": 1, "rule zones": 1}, [])
    assert "rule zones" in event["summary"]
    cell.add_hosts(host("h3", {"zone": "a"}, vcpu=1))
    assert result(ask(cell, "a", action="move")) == "h3"


def test_a_rules_preferences_add_to_a_requests(cell):
    cell.client.put_rule({"name": "fill", "prefer": [rule("host", "h2") | {"weight": 20}]})
    for name, weight, expected in (("a", 10, "h2"), ("b", 30, "h1")):
        own = [rule("host", "h1") | {"weight": weight}]
        assert result(ask(cell, name, preferences=own)) == expected


def test_vms_against_a_rule_or_their_own_constraints_are_listed_and_counted(cell):
    adopt(cell, "stray", "h1", labels=WINDOWS)
    adopt(cell, "good", "h2", labels=WINDOWS, constraints=[rule("licence", "windows")])
    assert cell.client.put_rule(LICENSED, dry_run=True).violators == ["stray"]
    assert findings(cell) == []
    assert cell.client.put_rule(LICENSED).violations == 1
    only_new = {"name": "new", "when": [rule("action", "place")], "require": [rule("host", "h2")]}
    assert cell.client.put_rule(only_new).violations == 0
    assert findings(cell) == [("rule", "stray")]

    cell.add_hosts(host("h2", vcpu=4))
    assert findings(cell) == [("rule", "good"), ("constraint", "good"), ("rule", "stray")]
    auditing.record(cell.conductor.cell, cell.client.call("GET", "audit"))
    for kind, count in (("rule", 2), ("constraint", 1)):
        assert cell.metrics()[f"scheduler_audit_findings{{kind={kind}}}"] == count


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"when": [rule("project", "a")]}, "needs require, prefer or keep"),
        ({"when": [rule("os", "a")], "keep": ["zone"]}, "labels.NAME or resources.NAME, not os"),
        ({"when": [rule("action", "migrate")], "keep": ["zone"]}, "not migrate"),
        ({"require": [rule("a", n) for n in range(65)]}, "at most 64 tests"),
        ({"require": [rule("a", ["x" * 4000] * 5, "in")]}, "at most 16384 bytes"),
        ({"name": "other", "keep": ["zone"]}, "the path says r"),
    ],
)
def test_an_unsound_rule_is_refused(cell, body, complaint):
    answer = cell.http.put("/v1/rules/r", json=body)
    assert (answer.status_code, cell.client.rules()) == (422, [])
    assert complaint in answer.json()["detail"]


def test_the_number_of_rules_is_bounded(cell):
    rules = [{"name": f"r{number}", "keep": ["zone"]} for number in range(limits.MAX_RULES)]
    cell.client.call("POST", "imports", body={"rules": rules, "policy": {}})
    assert status(cell, "PUT", "rules/r0", {"keep": ["rack"]}) == 200
    assert status(cell, "PUT", "rules/more", {"keep": ["rack"]}) == 409


def test_the_command_sets_lists_and_deletes_rules_and_each_change_is_recorded(cell):
    adopt(cell, "a", "h1", labels=WINDOWS)
    words = "rules win --when 'labels.os = windows' --require 'license = windows'"
    for _ in range(2):
        done = conductor(cell, words)
    assert lines(done) == ["Stored rule win", "1 VM is against it: a"]
    assert "No host has the attribute license; the nearest is licence" in done.stderr
    assert lines(conductor(cell, "rules"))[1] == "win labels.os = windows license = windows"
    assert [conductor(cell, "rules win --delete").exit_code for _ in range(2)] == [0, 1]
    changes = cell.client.call("GET", "changes", kind="rule")["items"]
    assert [(each["action"], each["names"]) for each in changes] == [
        ("removed", ["win"]),
        ("created", ["win"]),
    ]


def test_an_export_carries_rules_and_policy_to_another_cell_and_to_a_plan(cell, tmp_path):
    cell.client.put_rule(LICENSED)
    policy, rules = cell.client.put_policy({"max_attempts": 7}), cell.client.rules()
    conductor(cell, f"export {tmp_path}/all.jsonl")
    offline = conductor(None, f"plan a --vcpu 1 --label os=windows --fleet {tmp_path}/all.jsonl")
    assert lines(offline)[0] == "Would place a on h2"

    cell.empty()
    conductor(cell, f"import {tmp_path}/all.jsonl")
    assert (cell.client.policy(), cell.client.rules()) == (policy, rules)
    assert result(ask(cell, "a", labels=WINDOWS)) == "h2"
