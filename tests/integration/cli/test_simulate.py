"""`conductor simulate`, from files to a table, records and a plot."""

import json
import re
from pathlib import Path

import pytest

from conductor.clouds import steps
from tests.support.shorthand import (
    ask,
    conductor,
    group,
    host,
    hosts,
    lines,
    printed,
    request,
    result,
    rule,
)

PAGE = (Path(__file__).parents[3] / "docs" / "simulating.md").read_text()


def release(ids):
    return {"action": "release", "instance_ids": ids.split()}


def sized(ids, vcpu, **fields):
    return request(ids, resources={"vcpu": vcpu}, **fields)


@pytest.fixture
def save(write):
    return lambda name, *records: write("\n".join(map(json.dumps, records)), f"{name}.jsonl")


@pytest.fixture
def simulate(save):
    def run(fleet, asked, more=""):
        files = f"--fleet {save('fleet', *fleet)} --requests {save('steps', *asked)}"
        done = conductor(None, f"simulate {files} --json {more}")
        assert done.exit_code == 0, done.stderr
        return printed(done)

    return run


def test_a_departure_makes_room_for_what_was_refused_before(simulate):
    asked = [sized("a", 6), sized("b", 4), release("a"), sized("c", 4), release("b nobody")]
    [run] = simulate(hosts(1), asked)
    assert (run["placed"], run["reasons"], run["released"]) == (2, {"no_capacity": 1}, 1)
    assert run["out_of_room"] == {"step": 2, "refused": 1, "hosts_in_use": 1, "used": {"vcpu": 6}}
    assert (run["peak"], run["end"]["used"]) == ({"vcpu": 6}, {"vcpu": 4})
    assert [point["used"]["vcpu"] for point in run["points"]] == [0, 6, 6, 0, 4, 4]
    assert run["warnings"] == ["skipped the release of a VM that is not there"]


def test_a_vm_that_could_never_fit_is_not_room_running_out(simulate):
    [run] = simulate(hosts(1), [sized("huge", 9), request("huge", action="move")])
    assert (run["reasons"], run["out_of_room"]) == ({"never_fits": 1}, None)
    assert run["warnings"] == ["skipped a move of a VM that had been refused"]


def test_holds_moves_and_resizes_are_confirmed_at_once(simulate):
    fleet = [*hosts(2), {"kind": "policy", "max_builds_per_host": 1}]
    asked = [sized(name, 2, on="h1", hold_s=60) for name in "ab"] + [sized("c", 1)]
    asked += [request("c", action="move"), sized("c", 8, action="resize"), sized("d", 4)]
    [run] = simulate(fleet, asked)
    assert run["placements"] == {"a": "h1", "b": "h1", "c": "h2", "d": "h1"}
    assert (run["refused"], run["end"]["used"]) == (0, {"vcpu": 16})


def test_the_second_run_starts_from_the_same_fleet_with_its_changes(simulate, save):
    fleet = [*hosts(2), {"kind": "policy", "strategy": "spread"}]
    asked = [sized("a", 4), sized("b", 4), sized("c", 8)]
    only_h1 = {"kind": "rule", "name": "one", "require": [rule("host", "h1")]}
    for change, expected in {
        "--versus-strategy pack": "h1 h1 h2",
        f"--versus-add {save('pack', {'kind': 'policy', 'strategy': 'pack'})}": "h1 h1 h2",
        f"--versus-add {save('larger', host('h2', vcpu=32))}": "h2 h2 h2",
        f"--versus-add {save('rule', only_h1)}": "h1 h1",
        f"--versus-fleet {save('other', host('x', vcpu=4))}": "x",
    }.items():
        runs = simulate(fleet, asked, change)
        assert [" ".join(run["placements"].values()) for run in runs] == ["h1 h2", expected]


def test_on_an_export_it_predicts_what_the_cell_then_does(cell, save, tmp_path):
    cell.add_hosts(*hosts(3))
    apart = {"groups": [group("anti-affinity")]}
    ask(cell, "old", resources={"vcpu": 5}, **apart)
    export = tmp_path / "export.jsonl"
    export.write_text(conductor(cell, "export").stdout)
    asked = [sized(f"vm{n}", 1 + n % 4, **(apart if n % 2 else {})) for n in range(10)]
    line = f"simulate --fleet {export} --requests {save('steps', *asked)} --json"
    [run] = printed(conductor(None, line))

    predicted = run["placements"] | {r["instance_ids"][0]: r["reason"] for r in run["refusals"]}
    assert predicted == {
        each["instance_ids"][0]: result(cell.client.place(each).model_dump()) for each in asked
    }
    assert run["refused"] and run["points"][0]["used"] == {"vcpu": 5}


def test_the_page_shows_what_is_printed_and_the_plot_names_both_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in re.findall(r"`(\S+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(text)
    command, *shown = re.search(r"\$ conductor (.*?)```", PAGE, re.DOTALL)[1].splitlines()
    done = conductor(None, f"{command} --plot runs.svg")
    assert lines(done) == [" ".join(line.split()) for line in shown if line]
    for text in ("Base: 2 hosts", "Versus: 3 hosts", "room runs out at step 3", "vcpu used"):
        assert text in Path("runs.svg").read_text()


@pytest.mark.parametrize(
    ("text", "more", "status", "cause"),
    [
        ("[]", "", 1, "holds no request"),
        ('{"action": "release"}', "", 1, "line 1: instance_ids: "),
        ('{"name": "h1", "inventory": {}}', "", 1, "is part of a fleet"),
        ('{"action": "Release"}', "", 1, "one of place, move, resize, retry, release"),
        (" " * 101, "", 1, "a simulation takes at most"),
        ("[]", "--plot runs.doc", 2, "ends in .png, .svg, .pdf"),
        ("[]", "--plot nowhere/runs.png", 2, "there is no folder nowhere"),
    ],
)
def test_bad_input_is_named(save, write, monkeypatch, text, more, status, cause):
    monkeypatch.setattr(steps, "MOST_BYTES", 100)
    files = f"--fleet {save('fleet', *hosts(1))} --requests {write(text, 'steps.jsonl')}"
    done = conductor(None, f"simulate {files} {more}")
    assert (done.exit_code, done.stdout) == (status, "")
    assert cause in done.stderr
