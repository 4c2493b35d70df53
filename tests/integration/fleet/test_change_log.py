"""Who changed what, and when."""

import pytest
from structlog.testing import capture_logs

from conductor import ApiError, Client
from scheduler_worker.ledger import changes, owners
from scheduler_worker.ledger.constants import MOST_CHANGES
from tests.support.access import SECRETS, TOKENS
from tests.support.shorthand import adopt, conductor, host, hosts, lines, printed


def story(client, **only):
    return [f"{c.action} {c.kind} {' '.join(c.names)}" for c in client.changes(**only)][::-1]


def test_each_change_is_recorded_with_the_name_of_its_token(start_cell):
    tokens = [
        each | {"name": "night shift"} if each["role"] == "operator" else each for each in TOKENS
    ]
    cell = start_cell(workers=0, tokens=tokens)
    with Client(cell.url, SECRETS["operator"]) as ops, Client(cell.url, SECRETS["agent"]) as agent:
        agent.put_host(host("own", {"rack": "r1"}))
        agent.put_host(host("own", {"rack": "r2"}))
        ops.put_quota("ci", {"vcpu": 4})
        ops.put_pool({"name": "nfs", "inventory": {"disk_gb": 1}})
        ops.call("POST", "drains", body={"hosts": ["own"]})
        ops.uncordon("own")
        ops.patch_host("own", {"projects": ["ci"]})
        ops.revert_host("own")
        for kind, name in {"hosts": "own", "pools": "nfs", "quotas": "ci"}.items():
            ops.call("DELETE", kind, name)

        assert story(ops, by="agent own") == ["created host own", "changed host own"]
        assert story(ops, by="night shift") == [
            "created quota ci",
            "created pool nfs",
            "cordoned host own",
            "uncordoned host own",
            "edited host own",
            "reverted host own",
            "removed host own",
            "removed pool nfs",
            "removed quota ci",
        ]
        [moved] = next(ops.changes(by="agent own")).fields
        assert (moved.field, moved.before, moved.after) == ("attributes.rack", "r1", "r2")
        assert "s3cr3t" not in str(ops.call("GET", "changes"))


def test_a_change_is_also_in_the_log_of_the_process(cell):
    cell.client.put_host(host("h1"))
    with capture_logs() as logged:
        for _ in range(2):
            owners.cordon(cell.ledger, "h1", "new fan", "night shift")
    [line] = [each for each in logged if each["event"] == "change"]
    assert (line["by"], line["action"], line["names"]) == ("night shift", "cordoned", ["h1"])


def test_what_changes_nothing_or_is_refused_is_not_recorded(cell):
    client = cell.client
    client.put_host(host("h1", {"rack": "r1"}))
    client.patch_host("h1", {"attributes": {"rack": "r2"}})
    adopt(cell, "vm", "h1")
    before = story(client)

    client.put_host(host("h1", {"rack": "r1"}))
    client.put_host(host("h1", {"rack": "overridden anyway"}))
    client.patch_host("h1", {"attributes": {"rack": "r2"}})
    client.uncordon("h1")
    client.remove_host("never there")
    client.heartbeat("h1")
    for refused in (lambda: client.remove_host("h1"), lambda: client.put_host(host("h1", gpu=1))):
        with pytest.raises(ApiError):
            refused()
    assert story(client) == before == ["created host h1", "edited host h1"]


def test_a_large_import_takes_few_entries_and_each_host_is_found(cell):
    cell.add_hosts(*hosts(600))
    assert len(story(cell.client)) == 2
    [shown] = lines(conductor(cell, "log h599"))[1:]
    assert shown.endswith("Z anonymous created host h599, h501, h502 and 97 more import")


def test_it_is_paged_and_an_entry_has_a_bounded_size(cell):
    for number in range(5):
        cell.client.put_host(host("h1", {f"a{n}": str(number) * 4000 for n in range(100)}))
    found = list(cell.client.items("changes", limit=2))
    assert [each["fields"][0]["after"] for each in found] == [d * 200 + "..." for d in "43210"]
    assert len(found[0]["fields"]) + found[0]["more_fields"] == 100
    assert len(str(found[0])) < 2500
    assert printed(conductor(cell, "log -n 2 --json")) == [found[1], found[0]]


def test_only_the_latest_are_kept(cell):
    key, body = cell.ledger.key("change_log"), changes.entry("x", "created", "pool")["body"]
    fill = "for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', 'n', '', 'b', ARGV[2]) end"
    cell.ledger.client.eval(fill, 1, key, MOST_CHANGES, body)
    cell.client.put_quota("ci", {})
    assert cell.ledger.client.xlen(key) == MOST_CHANGES
    assert b"quota" in cell.ledger.client.xrevrange(key, count=1)[0][1][b"body"]


def test_an_export_carries_the_log_the_overrides_and_the_cordons_of_removed_hosts(
    cell, start_cell, tmp_path
):
    cell.add_hosts(host("h1", {"rack": "r1", "old": True}), host("gone"))
    edited = cell.client.patch_host("h1", {"attributes": {"rack": "r2", "old": None}})
    cell.client.cordon("gone", "scrap")
    cell.client.remove_host("gone")
    file, new = tmp_path / "ledger.jsonl", start_cell(workers=0)
    conductor(cell, f"export {file}")
    for _ in range(2):
        assert conductor(new, f"import {file}").exit_code == 0
        assert list(new.client.changes())[1:] == list(cell.client.changes())

    assert new.client.host("h1") == edited
    assert new.client.revert_host("h1").attributes == {"rack": "r1", "old": True}
    assert new.client.put_host(host("gone")).cordon_reason == "scrap"
