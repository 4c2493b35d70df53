"""`conductor rebalance` and `place --make-room`. The test plays the upstream service."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    group,
    host,
    hosts,
    lines,
    outcome,
    printed,
    result,
    status,
    used,
)


def moving(cell):
    return [vm for vm in cell.client.items("instances") if vm["state"] == "moving"]


def with_moves_confirmed(cell, line):
    with ThreadPoolExecutor() as pool:
        command = pool.submit(conductor, cell, line)

        def confirm():
            for vm in moving(cell):
                cell.client.confirm(vm["instance_id"], vm["claim"])
            return command.done()

        wait_until(confirm, 60)
    return command.result()


def test_a_rebalance_is_previewed_then_applied_and_then_has_nothing_to_do(cell):
    cell.add_hosts(*hosts(2))
    for name in "abcd":
        adopt(cell, name, "h1", {"vcpu": 2})

    assert lines(conductor(cell, "rebalance")) == [
        "Instance From Would go to Why",
        "a h1 h2 evens out vcpu: h1 from 100% to 75%, h2 from 0% to 25%",
        "b h1 h2 evens out vcpu: h1 from 75% to 50%, h2 from 25% to 50%",
        "Before After",
        "Hosts in use 1 of 2 2 of 2",
        "vcpu used 0% to 100%, deviation 50.0 50% to 50%, deviation 0.0",
        "In all: 2 moves, no data to copy, 0 VMs blocked",
        "Nothing was moved. With --apply it requests these moves.",
    ]
    done = with_moves_confirmed(cell, "rebalance --apply --wait --at-once 1 --json")
    *events, left = printed(done)
    assert (done.exit_code, left["steps"], left["blocked"]) == (0, [], [])
    assert [event["cause"] for event in events] == ["rebalance"] * 2
    assert (used(cell), findings(cell)) == ({"h1": 4, "h2": 4}, [])
    assert [each.action for each in cell.client.changes(name="h1")] == ["created"]
    assert "Why: evens out vcpu: h1 from 100% to 75%" in conductor(cell, "explain a").stdout


def test_a_preview_names_the_hosts_that_it_empties_or_says_why_it_has_no_move(cell):
    cell.add_hosts(*hosts(3))
    adopt(cell, "a", "h1")
    adopt(cell, "b", "h2", {"vcpu": 2})
    assert "Would be empty: h1" in lines(conductor(cell, "rebalance --goal consolidate"))
    assert lines(conductor(cell, "rebalance"))[-1] == "No move is worth making"
    for options, why in {
        "--max-moves 0": "It stops at 0 moves, with more to do",
        "--require 'host = h9'": "No VM can move: none of these hosts has host = h9",
    }.items():
        done = conductor(cell, f"rebalance --goal consolidate {options}")
        assert why in done.stderr and "No move is worth making" not in done.stdout


def test_it_finishes_with_what_it_cannot_mend_and_takes_no_host_from_a_drain(cell):
    cell.add_hosts(*hosts(3, vcpu=1))
    for name, on in {"a": "h1", "b": "h1", "c": "h2", "d": "h3"}.items():
        adopt(cell, name, on)
    drain = cell.client.start_operation({"kind": "drain", "hosts": ["h3"]}).operation_id
    done = conductor(cell, "rebalance --apply")
    assert done.exit_code == 1
    assert any(line.startswith("Blocked: a: h1 is overfull in vcpu. ") for line in lines(done))
    rebalance = next(each for each in cell.client.operations() if each.kind == "rebalance")
    assert (rebalance.state, rebalance.hosts, rebalance.blocked) == (
        "finished",
        ["h1", "h2"],
        ["a"],
    )
    assert cell.client.operation(drain).hosts == ["h3"]


def test_options_that_do_not_suit_the_kind_are_refused(cell):
    cell.add_hosts(*hosts(2))
    for expected, spec in [
        (422, {"kind": "drain", "hosts": ["h1"], "goal": "consolidate"}),
        (422, {"kind": "rebalance", "whole_groups": True}),
        (422, {"kind": "rebalance", "goal": "room"}),
        (404, {"kind": "rebalance", "goal": "room", "request_id": "unknown"}),
    ]:
        assert status(cell, "POST", "operations", spec) == expected


def scatter(cell):
    cell.add_hosts(host("h1", gpu=8), host("h2", gpu=8))
    for on in ("h1", "h2"):
        for size in (4, 2):
            adopt(cell, f"{on}-{size}", on, {"gpu": size}, groups=[group("soft-affinity", on)])


def test_a_workers_refusal_has_the_moves_that_make_room_and_its_text_names_nothing(cell):
    scatter(cell)
    refusal = ask(cell, "large", resources={"gpu": 4})
    assert refusal["remedies"][-1] == {
        "text": "fits after this move",
        "change": {
            "moves": [{"instance_id": "h1-2", "from": "h1", "to": "h2", "copies": {}}],
        },
        "reserve_on": ["h1"],
    }
    assert lines(conductor(cell, "explain large"))[-2:] == [
        "h1-2 h1 h2",
        "`conductor place --make-room` carries that out, and keeps the room",
    ]
    assert (used(cell, "gpu"), result(ask(cell, "small", resources={"gpu": 2}))) == (
        {"h1": 6, "h2": 6},
        "h1",
    )


def test_the_room_that_is_made_is_kept_for_the_vm(cell):
    scatter(cell)
    line = "place large --resource gpu=4 --make-room --request-id r"
    with ThreadPoolExecutor() as pool:
        placing = pool.submit(conductor, cell, line)
        [vm] = wait_until(lambda: moving(cell))
        assert result(ask(cell, "small", resources={"gpu": 2})) == "no_capacity"
        cell.client.confirm(vm["instance_id"], vm["claim"])
    assert (placing.result().exit_code, lines(placing.result())[-1]) == (0, "Placed large on h1")
    assert lines(conductor(cell, line)) == ["Placed large on h1"]
    assert outcome(cell, vm["claim"])["cause"] == "rebalance"
    assert (used(cell, "gpu"), findings(cell)) == ({"h1": 8, "h2": 8}, [])


def test_if_the_room_cannot_be_made_after_all_none_stays_kept(cell):
    scatter(cell)
    with ThreadPoolExecutor() as pool:
        placing = pool.submit(conductor, cell, "place large --resource gpu=4 --make-room")
        [vm] = wait_until(lambda: moving(cell))
        cell.client.abort(vm["instance_id"], vm["claim"])
    assert placing.result().exit_code == 1
    assert "No moves were found that make room on h1" in placing.result().stdout
    assert result(ask(cell, "small", resources={"gpu": 2})) == "h1"
