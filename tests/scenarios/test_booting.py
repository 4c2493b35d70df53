"""From a claim to a running VM, or to a failed boot."""

from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    ask_at_once,
    host,
    hosts,
    outcome,
    park,
    request,
    result,
    status,
    used,
    within,
)


def test_a_retry_with_nowhere_left_fails_for_good_and_holds_nothing(cell):
    cell.add_hosts(*hosts(2, vcpu=1))
    assert result(ask(cell, "vm", hold_s=600)) == "h1"
    assert result(ask(cell, "other")) == "h2"

    event = ask(cell, "vm", action="retry")
    assert (event["type"], result(event)) == ("placement.failed", "no_capacity")
    assert event["tried"] == ["h1"]
    assert event["message"].endswith("hosts tried: h1")
    assert (used(cell), status(cell, "GET", "instances/vm")) == ({"h1": 0, "h2": 1}, 404)


def test_the_only_gpu_can_be_had_again_as_soon_as_it_is_released(cell):
    cell.add_hosts(host("h1", gpu=1))
    for n in range(20):
        assert result(ask(cell, f"vm{n}", resources={"gpu": 1})) == "h1"
        cell.client.release(f"vm{n}")


def test_a_burst_of_builds_does_not_pile_onto_the_one_empty_host(start_cell):
    cell = start_cell(workers=2, max_builds_per_host=4, batch_size=8)
    cell.add_hosts(*hosts(10, vcpu=100))
    for n in range(1, 10):
        adopt(cell, f"old{n}", f"h{n}", {"vcpu": 50})

    events = ask_at_once(cell, [request(f"vm{n}", hold_s=600) for n in range(30)])
    assert {event["type"] for event in events} == {"placement.selected"}
    builds = {each.name: each.builds for each in cell.client.hosts()}
    assert (sum(builds.values()), max(builds.values()), builds["h10"]) == (30, 4, 4)


def test_a_host_that_fails_every_boot_ranks_last_for_a_while_and_visibly(start_cell):
    cell = start_cell()
    cell.add_hosts(host("broken", vcpu=100), host("sound", vcpu=100))
    adopt(cell, "old", "sound", {"vcpu": 50})
    for name in "abc":
        assert result(ask(cell, name, hold_s=600)) == "broken"
        retried = ask(cell, name, action="retry", hold_s=600)
        cell.client.confirm(name, retried["request_id"])
        if cell.client.host("broken").penalised_until:
            break

    assert result(ask(cell, "next")) == "sound"
    best = cell.client.explain("next")[0]["choices"][0]["best"]
    assert [(e["host"], e["scores"]["boot_record"]) for e in best] == [("sound", 1), ("broken", 0)]
    assert cell.metrics()["scheduler_penalised_hosts"] == 1
    assert result(ask(cell, "large", resources={"vcpu": 90})) == "broken"


def test_a_penalty_ends_by_itself(start_cell):
    cell = start_cell(penalty_s=2)
    cell.add_hosts(host("broken", vcpu=100), host("sound", vcpu=10))

    def favourite():
        return result(cell.client.plan(request("next"))["outcome"])

    def after_three_failed_boots():
        for name in "abc":
            cell.client.release(name)
            adopt(cell, name, "broken", project=name)
        ask_at_once(cell, [request(name, action="retry") for name in "abc"])
        return favourite()

    assert within(2, after_three_failed_boots) == "sound"
    wait_until(lambda: favourite() == "broken")
    assert cell.client.host("broken").penalised_until is None


def test_one_tenants_bad_image_penalises_no_host(cell):
    cell.add_hosts(*hosts(4))
    for n in range(6):
        ask(cell, f"vm{n}", hold_s=600)
        results = [result(ask(cell, f"vm{n}", action="retry", hold_s=600)) for _ in range(3)]
        assert results == ["h2", "h3", "attempts_exhausted"]
    assert {(each.penalised_until, each.instances) for each in cell.client.hosts()} == {(None, 0)}


def test_a_waiting_vm_that_is_released_is_never_placed(cell):
    cell.add_hosts(host("h1", vcpu=1))
    ask(cell, "holder")
    released, behind_it = park(cell, "vm"), park(cell, "later")

    cell.client.release("vm")
    cell.client.release("holder")
    assert result(outcome(cell, behind_it)) == "h1"
    assert result(outcome(cell, released)) == "cancelled"
    assert status(cell, "GET", "instances/vm") == 404
