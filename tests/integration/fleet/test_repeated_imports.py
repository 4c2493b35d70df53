"""Our own files, imported over what the cell already has."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.access import detail
from tests.support.shorthand import adopt, conductor, host, hosts, lines, printed, used

FULL = host("h1", {"rack": "r1", "ssd": True}, projects=["bank"], vcpu={"total": 8, "ratio": 2})
LOSSES = [
    'host h1: attributes.rack = "r2" (was "r1")',
    "host h1: attributes.ssd dropped (was true)",
    'host h1: attributes.tier = "gold"',
    "host h1: inventory.vcpu.ratio dropped (was 2)",
    'host h1: projects dropped (was ["bank"])',
]


@pytest.fixture
def table(cell, write):
    cell.client.put_host(FULL)
    return write("name,vcpu,tier,rack\nh1,8,gold,r2\n", "fleet.csv")


def test_each_dropped_field_is_named_and_a_script_is_not_asked(cell, table):
    before = cell.client.host("h1")
    done = conductor(cell, f"import {table} --dry-run")
    assert lines(done) == [*LOSSES, "Would import 1 host (1 changed)"]
    assert cell.client.host("h1") == before

    done = conductor(cell, f"import {table}")
    assert (done.exit_code, lines(done)) == (0, ["Imported 1 host (1 changed)"])
    assert done.stderr.splitlines() == [f"Warning: {line}" for line in LOSSES]
    assert cell.client.host("h1").projects == []
    assert printed(conductor(cell, f"import {table} --json"))[0]["changes"] == []


@pytest.mark.parametrize(("answer", "status", "projects"), [("n", 1, ["bank"]), ("y", 0, [])])
def test_a_terminal_is_asked_first(cell, table, answer, status, projects):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [sys.executable, "-m", "conductor", "import", table]
    ends = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    done = subprocess.run(command, env=cell.env | {"TERM": "dumb"}, timeout=200, **ends)
    screen = os.read(keyboard, 10_000).decode()
    for end in (keyboard, terminal):
        os.close(end)
    assert (done.returncode, cell.client.host("h1").projects) == (status, projects)
    assert LOSSES[-1] in screen
    assert "Make these changes?" in screen


def test_what_was_agreed_to_is_all_that_is_done(cell):
    cell.client.put_host(host("h1"))
    body = {"hosts": [host("h1", vcpu=4)]}
    digest = cell.client.call("POST", "imports", body=body, dry_run=True)["digest"]
    cell.client.put_host(FULL)
    answer = cell.http.post("/v1/imports", json=body, params={"expect": digest})
    assert "changed since the preview" in detail(answer, 409)
    assert cell.client.host("h1").projects == ["bank"]


def test_a_merge_only_adds(cell, table, write):
    done = conductor(cell, f"import {table} --merge")
    assert "host h1: attributes.rack stays as it is, since --merge only adds" in done.stderr
    labels = write("Host;Row\nh1;7a\n", "labels.csv")
    assert conductor(cell, f"import {labels} --merge").stderr == ""
    now = cell.client.host("h1")
    assert now.attributes == {"rack": "r1", "ssd": True, "tier": "gold", "row": "7a"}
    assert (now.projects, now.capacity) == (["bank"], {"vcpu": 16})

    typo = write("name,row\nh9,7a\n", "labels.csv")
    assert "host h9: is not known" in conductor(cell, f"import {typo} --merge").stderr


def test_an_import_says_what_an_operator_keeps_from_it(cell, table):
    cell.client.patch_host("h1", {"attributes": {"rack": "r9"}})
    done = conductor(cell, f"import {table}")
    assert "host h1: attributes.rack stays as it is, since an operator set it" in done.stderr


def test_many_losses_are_summed_up_by_field(cell, write):
    cell.add_hosts(*hosts(50, attributes={"rack": "r1"}))
    file = write(json.dumps(hosts(50)), "fleet.json")
    assert len(lines(conductor(cell, f"import {file} --dry-run"))) == 51
    [loss, _] = conductor(cell, f"import {file}").stderr.splitlines()
    assert loss == "Warning: host h1, h2, h3 and 47 more: attributes.rack dropped"


def test_an_old_export_names_what_it_brings_back(cell, tmp_path):
    cell.add_hosts(*hosts(2))
    cell.client.put_quota("ci", {"vcpu": 4})
    adopt(cell, "old", "h1", {"vcpu": 8})
    conductor(cell, f"export {tmp_path}/old.jsonl")
    cell.client.release("old")
    adopt(cell, "new", "h1", {"vcpu": 8})
    cell.client.put_quota("ci", {"vcpu": 40})
    cell.client.remove_host("h2")

    [report] = printed(conductor(cell, f"import {tmp_path}/old.jsonl --dry-run --json"))
    assert [(c["action"], c["name"], c["destructive"]) for c in report["changes"]] == [
        ("changed", "ci", True),
        ("created", "h2", True),
        ("created", "old", True),
    ]
    told = conductor(cell, f"import {tmp_path}/old.jsonl").stderr
    for line in (
        "quota ci: limits.vcpu = 4 (was 40)",
        "host h2: new, it was removed at 20",
        "instance old: new, on h1",
        "host h1 is overfull",
    ):
        assert line in told
    assert conductor(cell, f"import {tmp_path}/old.jsonl --sync").exit_code == 1


def test_a_table_syncs_its_own_hosts_and_nothing_else(cell, write):
    def sync(names, options=""):
        rows = "".join(f"{name},8\n" for name in names.split())
        return conductor(cell, f"import {write('name,vcpu' + chr(10) + rows, 'f.csv')} {options}")

    cell.client.put_host(host("agent"))
    sync("other", "--source cmdb")
    sync("h1 h2 h3")
    vm = {"instance_id": "vm", "host": "h3", "resources": {"vcpu": 1}}
    conductor(cell, f"import {write(json.dumps(vm))}")
    assert sync("h1").stderr == ""

    assert lines(sync("h1", "--sync")) == ["Imported 1 host (unchanged), and removed 1 host"]
    assert used(cell) == {"agent": 0, "h1": 0, "h3": 1, "other": 0}
    assert cell.client.host("h3").cordon_reason == "gone from files"
    assert "comes from cmdb, and --sync of files may not" in sync("other", "--sync").stderr
