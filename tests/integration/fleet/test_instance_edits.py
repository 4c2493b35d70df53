"""A VM's labels, rules, groups and project, changed while it keeps its room."""

import pytest

from tests.support.shorthand import (
    PausedWorker,
    adopt,
    ask,
    conductor,
    findings,
    group,
    host,
    hosts,
    lines,
    outcome,
    park,
    request,
    result,
    rule,
    status,
    used,
    waiting,
)

APART = [group("anti-affinity")]


def test_a_vm_leaves_its_group_and_keeps_its_room(cell):
    cell.add_hosts(host("h1", vcpu=5))
    ask(cell, "a", resources={"vcpu": 4}, groups=APART)
    for_its_room = park(cell, "b", resources={"vcpu": 4})
    for_its_place = park(cell, "c", groups=APART)

    assert cell.client.edit_instance("a", {"groups": None}).groups == []
    assert result(outcome(cell, for_its_place)) == "h1"
    assert (waiting(cell), used(cell), findings(cell)) == ([for_its_room], {"h1": 5}, [])


def test_a_patch_merges_labels_and_leaves_the_rest(cell):
    cell.add_hosts(*hosts(1))
    ask(cell, "a", on="h1", labels={"os": "linux", "old": 1}, strategy="pack", hold_s=600)
    before = cell.client.instance("a")
    headers = {"Content-Type": "application/merge-patch+json"}
    cell.http.patch("/v1/instances/a", json={"labels": {"old": None, "new": 2}}, headers=headers)
    labels = {"os": "linux", "new": 2}
    after = cell.client.instance("a")
    assert after == before.model_copy(update={"labels": labels, "since": after.since})
    assert cell.client.call("GET", "changes", kind="instance")["items"][0]["names"] == ["a"]


def test_it_says_what_it_leaves_broken(cell):
    cell.add_hosts(host("h1", projects=["default"]))
    cell.client.put_quota("web", {"vcpu": 1})
    cell.client.put_rule({"name": "w", "when": [rule("project", "web")], "require": [rule("x", 1)]})
    adopt(cell, "a", "h1")
    adopt(cell, "b", "h1", project="web", groups=APART)
    done = conductor(cell, "edit a --project web --group g:anti-affinity --require 'zone = a'")
    assert lines(done) == ["Edited a, which stays on h1"]
    said = [line.removeprefix("Warning: ") for line in done.stderr.splitlines()]
    assert said.pop(3).startswith("group g of project web is broken")
    assert said == [
        "a is against rule w: h1 has no x",
        "a is against its constraint `zone = a`: h1 has no zone",
        "host h1 is reserved for other projects than web",
        "project web is over its quota: 2 of 1 vcpu",
    ]


def test_a_moving_vm_is_edited_at_both_ends(cell):
    cell.add_hosts(*hosts(2))
    adopt(cell, "a", "h1")
    claim = ask(cell, "a", action="move")["request_id"]
    cell.client.edit_instance("a", {"project": "web", "groups": APART})
    assert result(ask(cell, "b", project="web", groups=APART)) == "group_rule"
    cell.client.confirm("a", claim)
    assert result(ask(cell, "b", project="web", groups=APART)) == "h1"
    assert findings(cell) == []


def test_only_a_groups_sole_member_may_change_its_rule(cell):
    cell.add_hosts(*hosts(2))
    adopt(cell, "a", "h1", groups=APART)
    cell.client.edit_instance("a", {"groups": [group("affinity")]})
    assert result(ask(cell, "b", groups=[group("affinity")])) == "h1"
    assert status(cell, "PATCH", "instances/a", {"groups": APART}) == 422


def test_a_move_that_was_planned_before_an_edit_is_planned_again(cell):
    cell.add_hosts(*hosts(3))
    adopt(cell, "a", "h1")
    worker = PausedWorker(cell, request("a", action="move"))
    cell.client.edit_instance("a", {"constraints": [rule("host", "h2", "!=")]})
    assert (worker.intended, worker.finish()) == (["h2"], ["h3"])


@pytest.mark.parametrize(
    "patch", [{"host": "h2"}, {"resources": {"vcpu": 2}}, {"lables": {}}, {"labels": {"a": {}}}, []]
)
def test_a_bad_patch_changes_nothing(cell, patch):
    cell.add_hosts(*hosts(2))
    before = adopt(cell, "a", "h1")
    assert status(cell, "PATCH", "instances/a", patch) == 422
    assert cell.client.instance("a") == before


def test_a_resize_replaces_the_rules_once_it_is_confirmed(cell):
    cell.add_hosts(
        host("s1", {"tier": "standard"}, vcpu=64), *hosts(2, attributes={"tier": "fast"})
    )
    standard, fast = [rule("tier", "standard")], [rule("tier", "fast")]
    ask(cell, "a", constraints=standard, labels={"os": "linux"})
    resize = {"action": "resize", "resources": {"vcpu": 2}, "constraints": fast}
    assert result(ask(cell, "a", **resize)) == "never_fits"

    event = ask(cell, "a", **resize, replace_rules=True, labels={"os": "bsd"})
    assert result(event) == "h1"
    aborted = cell.client.abort("a", event["request_id"])
    assert (aborted.constraints, aborted.labels) == (standard, {"os": "linux"})

    conductor(cell, "resize a --vcpu 2 --require 'tier = fast' --replace-rules")
    confirmed = cell.client.confirm("a", cell.client.instance("a").claim)
    assert (confirmed.constraints, confirmed.labels) == (fast, {"os": "linux"})
    assert result(ask(cell, "a", action="move")) == "h2"


def test_a_resize_is_bound_by_the_site_rules_for_its_new_labels(cell):
    cell.add_hosts(*hosts(2))
    when = [rule("labels.os", "windows")]
    cell.client.put_rule({"name": "w", "when": when, "require": [rule("host", "h2")]})
    adopt(cell, "a", "h1", {"vcpu": 2}, constraints=[rule("host", "h1")])
    shrink = {"action": "resize", "resources": {"vcpu": 1}, "replace_rules": True}
    event = ask(cell, "a", **shrink, labels={"os": "windows"})
    found = cell.client.confirm("a", event["request_id"])
    assert (found.host, found.constraints, found.labels) == ("h2", [], {"os": "windows"})
