"""What a worker does when it keeps losing races."""

import pytest

from scheduler_worker.contract import Host
from scheduler_worker.ledger import owners
from scheduler_worker.ledger.connection import unpack
from scheduler_worker.worker import contention
from scheduler_worker.worker.cycle import ROUNDS, Cycle, Progress
from tests.support.by_hand import ByHand
from tests.support.servers import wait_until
from tests.support.shorthand import host, hosts, request, result, rule


@pytest.fixture
def loser(redis_server):
    """The second of two workers that pack, which has just lost h1 to the first."""
    rig = ByHand(redis_server.url, strategy="pack")
    rig.define(*hosts(5, vcpu=4))
    rig.cycle.contention.set_workers("second", ["first", "second"])
    assert result(*rig.ask(request("before"))) == "h1"
    planned = rig.cycle.plan(rig.accept(request("late")))
    rig.adopt({"rival": {"host": "h1", "resources": {"vcpu": 3}}})
    rig.adopt({"neighbour": {"host": "h3", "resources": {"vcpu": 2}}})
    rig.cycle.commit(planned, progress := Progress([]))
    rig.cycle.run(progress)
    assert result(unpack(*progress.events)) == "h2"
    return rig


def test_it_then_prefers_every_second_host_to_the_fullest(loser):
    assert result(*loser.ask(request("a", resources={"vcpu": 2}))) == "h2"
    assert result(*loser.ask(request("b", resources={"vcpu": 2}))) == "h4"


def test_its_share_gives_way_to_a_preference_and_refuses_nothing(loser):
    assert (
        result(*loser.ask(request("a", preferences=[rule("host", "h5") | {"weight": 1}]))) == "h5"
    )
    assert result(*loser.ask(request("b", on="h3"))) == "h3"


@pytest.mark.parametrize("ending", ["idle", "alone", "time"])
def test_the_share_ends(loser, monkeypatch, ending):
    if ending == "idle":
        loser.cycle.contention.went_idle()
    elif ending == "alone":
        loser.cycle.contention.set_workers("second", ["second"])
    else:
        monkeypatch.setattr(contention, "_LASTS_S", -1)
        loser.cycle.contention.lost_a_race()
    assert result(*loser.ask(request("a"))) == "h3"


@pytest.mark.parametrize("straight_to_the_queue", [False, True])
def test_a_request_that_loses_every_round_goes_back_on_the_queue(
    start_cell, broker_url, monkeypatch, straight_to_the_queue
):
    cell = start_cell(broker_url=broker_url, resend_after_s=600)
    cell.add_hosts(host("h1"))
    sizes = iter(range(10, 10 + ROUNDS))

    def commit_too_late(cycle, planned, progress, commit=Cycle.commit):
        if vcpu := next(sizes, None):
            owners.define(cell.ledger, {"host/h1": Host(**host("h1", vcpu=vcpu))})
        commit(cycle, planned, progress)

    monkeypatch.setattr(Cycle, "commit", commit_too_late)
    (cell.publish if straight_to_the_queue else cell.client.submit)(request("vm"))

    [event] = wait_until(cell.events)
    assert result(event) == "h1"
    count = cell.workers[0].metrics.registry.get_sample_value
    assert count("scheduler_claim_conflicts_total") == ROUNDS == 5
    assert count("scheduler_requeued_requests_total") == 1
