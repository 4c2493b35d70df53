"""An export, imported into an empty cell, gives a cell that goes on where the first left off."""

from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    group,
    host,
    hosts,
    outcome,
    park,
    request,
    result,
    used,
)

APART = [group("anti-affinity")]


def picture(cell):
    kinds = ("hosts", "pools", "quotas", "instances", "pending")
    return {kind: sorted(cell.client.items(kind), key=str) for kind in kinds}, cell.events()


def test_an_import_restores_all_that_an_export_wrote(start_cell, tmp_path):
    old, new = start_cell(), start_cell()
    old.client.put_pool({"name": "nfs", "inventory": {"disk_gb": 100}})
    old.add_hosts(*hosts(3, pools=["nfs"], vcpu=2), host("spare"))
    old.client.cordon("spare", "new fan")
    old.client.put_quota("ci", {"vcpu": 1.5})
    adopt(old, "adopted", "h1", project="ci")
    first = request("moving", resources={"vcpu": 1, "disk_gb": 0.125}, groups=APART)
    placed = outcome(old, old.client.submit(first))
    move = ask(old, "moving", action="move")["request_id"]
    hold = ask(old, "held", hold_s=600, groups=APART)["request_id"]
    waiting = park(old, "waiting", groups=APART)

    file = tmp_path / "ledger.jsonl"
    assert conductor(old, f"export {file}").exit_code == 0
    for _ in range(2):
        assert conductor(new, f"import {file}").exit_code == 0
        assert (picture(new), findings(new)) == (picture(old), [])
    assert new.client.explain("moving") == old.client.explain("moving")

    assert outcome(new, new.client.submit(first)) == placed
    assert new.client.confirm("held", hold).state == "active"
    new.client.confirm("moving", move)
    assert result(outcome(new, waiting)) == result(placed)
    assert result(ask(new, "vm", project="ci")) == "quota_exceeded"


def test_an_export_that_was_cut_short_is_refused(start_cell, tmp_path):
    old, new = start_cell(workers=0), start_cell(workers=0)
    old.add_hosts(host("h1"))
    adopt(old, "vm", "h1")
    file = tmp_path / "ledger.jsonl"
    file.write_text(conductor(old, "export").stdout[:-20])

    done = conductor(new, f"import {file}")
    assert (done.exit_code, used(new)) == (1, {})
    assert "is not JSON" in done.stderr
