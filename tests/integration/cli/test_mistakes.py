"""Bad usage exits with 2, and anything that is not found with 1. Each names its cause."""

import pytest

from tests.support.servers import free_port
from tests.support.shorthand import conductor, host


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("place", "Say what the VM needs"),
        ("place --vcpu many", "--vcpu takes a number"),
        ("place --memory 16XB", "--memory takes a size such as 512MiB"),
        ("place --resource gpu", "must be NAME=AMOUNT"),
        ("place --vcpu 1 --require zone", "must be ATTRIBUTE OP VALUE"),
        ("place --vcpu 1 --require 'zone =~ a'", "has an unknown operator"),
        ("place --vcpu 1 --require 'a = 1 and b = 2'", "joins tests"),
        ("place --vcpu 1 --require 'zone > a'", "> takes a number"),
        ("place --vcpu 1 --group db", "must be NAME:POLICY"),
        ("place --vcpu 1 --group db:anti", "'anti-affinity'"),
        ("place a a --vcpu 1", "names an instance twice"),
        ("place a --vcpu 1 --count 2", "--count is 2"),
        ("place a --file f.jsonl", "the file gives the IDs"),
        ("plan --flavor m1.small", "--flavor and --flavors go together"),
        ("capacity --by zone", "Say what the VM needs"),
        ("resize vm", "Say what changes"),
        ("confirm vm", "Missing option"),
        ("instances vm --host h1", "not both"),
        ("quota --delete", "takes a project"),
        ("drain h1 --dry-run --apply", "exclude each other"),
        ("audit --yes", "--yes goes with --repair"),
        ("import", "Name the files"),
        ("export .", "is not a plain file"),
        *((f"{c} a/b", "'a/b' is no name") for c in ("explain", "hosts", "cancel", "quota")),
        *((f"{c} ''", "'' is no name") for c in ("release", "instances", "cordon", "drain")),
    ],
)
def test_bad_usage_is_found_before_any_server_is_asked(line, cause):
    done = conductor(None, f"{line} --url http://127.0.0.1:{free_port()}")
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


def test_what_does_not_exist_is_named(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1"))
    for line, cause in {
        "hosts h9": "There is no host h9",
        "uncordon h1 h9": "There is no host h9",
        "drain h1 h9": "There is no host h9",
        "instances --host h9": "There is no host h9",
        "instances vm": "There is no instance vm",
        "confirm vm --claim r1": "There is no instance vm",
        "explain vm": "There is no decision about vm",
        "cancel r1": "There is no request r1",
        "quota ci": "There is no quota for ci",
        "quota ci vcpu=none": "Project ci has no limit on vcpu",
        f"export {__file__}/ledger.jsonl": "Cannot write",
    }.items():
        done = conductor(cell, line)
        assert (done.exit_code, done.stdout) == (1, ""), line
        assert cause in done.stderr, line
    assert cell.client.host("h1").state == "ready"


def test_a_conductor_that_is_not_there_gets_a_hint(monkeypatch):
    monkeypatch.setattr("conductor.cli.options._RETRY_S", 0)
    done = conductor(None, f"hosts --url http://127.0.0.1:{free_port()}")
    assert done.exit_code == 1
    assert "Cannot reach the conductor" in done.stderr
    assert "conductor dev" in done.stderr


def test_a_name_that_the_terminal_cannot_show_is_escaped(cell):
    cell.add_hosts(host("zürich-1"))
    done = cell.run("hosts", env=cell.env | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert r"z\xfcrich-1" in done.stdout
