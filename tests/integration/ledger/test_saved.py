"""Each ledger that a release has saved opens whole, and can be worked with."""

import json
from collections import Counter

import pytest

from conductor import ApiError, Subscriber
from conductor.clouds import read_fleet
from conductor.service.cell import Cell
from conductor.service.importing import run_import
from conductor.service.lookups.instances import find_instances
from scheduler_worker.engine.state.mix import kind_of
from scheduler_worker.ledger import failures
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.ledger.unfinished import waiting_by_reason
from scheduler_worker.runtime.settings import Settings
from tests.integration.ledger import forms
from tests.support.cells import ThreadCell
from tests.support.servers import RedisServer, wait_until

DB = {"name": "db", "policy": "anti-affinity", "scope": "rack"}


@pytest.fixture(params=sorted(forms.FOLDER.glob("format-*")), ids=lambda path: path.name)
def folder(request):
    return request.param


@pytest.fixture
def saved(folder):
    return json.loads((folder / "contents.json").read_text("ascii"))


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def options(server):
    return {"cell": forms.CELL, "redis_url": server.url, "retention_s": forms.FOR_DECADES}


@pytest.fixture(params=["redis", "export"])
def opened(request, folder, server, options):
    """The ledger, before any process has worked on it."""
    cell = Cell(Settings(**options))
    if request.param == "redis":
        forms.load(server.client, folder / "redis.jsonl")
    else:
        run_import(cell, read_fleet([folder / "export.jsonl"])[0], dry_run=False)
    yield cell.ledger
    cell.ledger.close()


def known_then(found, saved):
    """What was found, less the fields that later releases have added to a record."""
    if isinstance(found, dict) and isinstance(saved, dict):
        return {key: known_then(found[key], saved[key]) for key in found if key in saved}
    if isinstance(found, list) and isinstance(saved, list) and len(found) == len(saved):
        return [known_then(*pair) for pair in zip(found, saved, strict=True)]
    return found


def audit(cell):
    return [each for each in cell.client.call("GET", "audit")["findings"] if each["drift"]]


def test_it_opens_whole(opened, saved):
    found = forms.contents(opened)
    assert known_then(found, saved) == saved
    assert found["instances"].keys() == saved["instances"].keys()


@pytest.mark.parametrize("folder", [forms.FOLDER / "format-1"], indirect=True, ids=["format-1"])
def test_what_an_older_format_did_not_list_can_be_looked_up(opened, saved):
    opened.migrate()
    failed = [event for event in saved["events"] if event["type"] == "placement.failed"]
    found, _ = failures.page(opened, None, forms.ALL)
    assert failed and known_then([each.event for each in found.values()][::-1], failed) == failed
    moving = {name for name, vm in saved["instances"].items() if vm["state"] == "moving"}
    assert moving and find_instances(opened, 0, forms.ALL, state="moving")[0].keys() == moving
    reasons = Counter(each["reason"] for each in saved["pending"] if each["state"] == "waiting")
    assert reasons and +Counter(waiting_by_reason(opened)) == reasons


def test_its_vms_are_counted_by_kind(opened):
    opened.migrate()
    kinds = Counter(filter(None, map(kind_of, take_snapshot(opened).allocations.values())))
    assert kinds and Mirror(opened).look().mix.commonest() == kinds
    assert not opened.client.exists(opened.key("counted"))


def test_what_was_unfinished_is_finished(opened, options, saved):
    subscriber = Subscriber("reader", broker_url=options["redis_url"], cell=forms.CELL)
    with subscriber, ThreadCell(**options, resend_after_s=0.5).start(workers=0) as cell:
        cell.client.release("ml-1")
        cell.add_worker()
        assert cell.client.outcome("waits-for-gpu", 60).selections[0].host == "gpu"
        assert cell.client.outcome("waits-in-vain", 60).reason == "quota_exceeded"
        assert cell.client.outcome("queued", 60).type == "placement.selected"

        due = {("placement.selected", "unpublished"), ("allocation.expired", "held")}
        for event in subscriber.events(idle_s=60):
            if not (due := due - {(event.type, event.request_id)}):
                break
        assert not due
        with pytest.raises(ApiError, match="expired or was released"):
            cell.client.confirm("held-1", "held")
        pending = [each["request_id"] for each in saved["pending"]]
        assert all(cell.client.outcome(request_id, 60) for request_id in pending)
        later, _ = cell.client.events(after=saved["cursor"])
        assert sorted(event.request_id for event in later) == sorted(["held", *pending])
        assert audit(cell) == []


def test_its_rules_and_claims_still_hold(opened, options, saved):
    with ThreadCell(**options).start() as cell:
        client = cell.client

        def place(name, **fields):
            return client.place({"instance_ids": [name], "resources": {"vcpu": 1}} | fields)

        repeat = client.place(saved["explanations"]["active"][0]["request"])
        assert repeat.event_id == saved["outcomes"]["active"]["event_id"]
        assert client.host("broken").state == "cordoned"
        assert client.host("broken").penalised_until is not None
        assert place("big", project="web", resources={"vcpu": 6}).reason == "quota_exceeded"
        assert place("disk", resources={"disk_gb": 61}).reason == "no_capacity"

        # While db-1 moves, the group is in all three racks.
        assert place("db-3", project="web", groups=[DB]).reason == "group_rule"
        assert client.confirm("db-1", "move").host == "h3"
        assert place("db-3", project="web", groups=[DB]).selections[0].host == "h1"

        assert client.confirm("booting-1", "booting").state == "moving"
        assert client.abort("booting-1", "resize").state == "active"
        assert client.abort("app-1", "undone").resources["vcpu"] == 1
        stuck = client.place({"action": "move", "instance_ids": ["app-1"]})
        assert "host = h1" in [each.rule for each in stuck.rejected]
        assert audit(cell) == []

        for name in {*saved["instances"], "db-3", "late-1", "ml-3"}:
            client.release(name)
        owners = [each for kind in ("hosts", "pools", "quotas") for each in client.items(kind)]
        assert [each for each in owners if any(each["used"].values())] == []
        assert audit(cell) == []


def test_a_running_cell_takes_an_export_with_all_its_history(folder, saved, options):
    """Its overdue holds and waits make new events at once, which must not shut out the old."""
    with ThreadCell(**options).start() as cell:
        run = cell.run("import", folder / "export.jsonl")
        assert run.returncode == 0, run.stderr
        wait_until(lambda: len(cell.events()) > len(saved["events"]), 20, "the saved events")
        assert known_then(cell.events()[: len(saved["events"])], saved["events"]) == saved["events"]
