"""A project's costly requests wait in its own backlog, and every one of them still ends."""

import time

import pytest

from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.ledger import backlogs, requests
from scheduler_worker.worker import fairness, loop
from tests.support.servers import wait_until
from tests.support.shorthand import hosts, outcome, request, result

GLANCE_S = loop._GLANCE_S


@pytest.fixture
def planned(monkeypatch):
    """The VMs in the order planned. By a clock of our own, one named costly takes a second.

    One named large takes a little less than a batch may.
    """
    order = []

    class Clock:
        time = time.time

        @staticmethod
        def monotonic():
            return time.monotonic() + Clock.thread_time()

        @staticmethod
        def thread_time():
            return sum(("costly" in name) + 0.08 * ("large" in name) for name in order)

    def plan(planner, request, *args, real=Planner.plan, **options):
        order.append(request.instance_ids[0])
        if order[-1] == "quiet":
            monkeypatch.setattr(loop, "_GLANCE_S", GLANCE_S)
        return real(planner, request, *args, **options)

    monkeypatch.setattr(fairness, "time", Clock)
    monkeypatch.setattr(loop, "time", Clock)
    monkeypatch.setattr(Planner, "plan", plan)
    return order


def flood(project, size):
    return [request(f"{project}-costly-{n}", project=project) for n in range(size)]


def submit(cell, bodies):
    found = cell.client.call("POST", "placement-batches", body={"requests": bodies})
    return [item["state"] for item in found["items"]]


@pytest.mark.parametrize("straight_to_the_queue", [False, True])
def test_a_request_behind_a_flood_waits_for_one_of_it(
    start_cell, broker_url, planned, straight_to_the_queue, monkeypatch
):
    # Until the quiet one is planned, so that a slow broker does not look like an empty queue.
    monkeypatch.setattr(loop, "_GLANCE_S", 3)
    cell = start_cell(workers=0, broker_url=broker_url, batch_size=8)
    cell.add_hosts(*hosts(4))
    bodies = [*flood("noisy", 20), request("quiet")]
    if straight_to_the_queue:
        cell.publish(*bodies)
    else:
        submit(cell, bodies)
    cell.add_worker()

    wait_until(lambda: len(cell.events()) == len(bodies))
    assert {event["type"] for event in cell.events()} == {"placement.selected"}
    # The backlog gets a turn whenever the queue has had a second.
    assert planned.index("quiet") <= 3
    assert [name for name in planned if name != "quiet"] == [f"noisy-costly-{n}" for n in range(20)]
    wait_until(lambda: not cell.ledger.client.keys(cell.ledger.key("backlog*")))


def test_a_flood_is_set_aside_even_if_no_batch_of_it_is_costly(start_cell, planned):
    cell = start_cell(workers=0, batch_size=1)
    cell.add_hosts(*hosts(4))
    cell.publish(*(request(f"large-{n}", project="noisy") for n in range(6)))
    worker = cell.add_worker()
    wait_until(lambda: len(cell.events()) == 6)
    assert worker.metrics.registry.get_sample_value("scheduler_deferred_requests_total") > 0
    assert planned == [f"large-{n}" for n in range(6)]


def test_a_request_that_only_came_in_a_costly_ones_batch_is_not_deferred(start_cell, planned):
    cell = start_cell(workers=0)
    cell.publish([*flood("noisy", 1), request("quiet")])
    worker = cell.add_worker()
    wait_until(lambda: len(cell.events()) == 2)
    assert worker.metrics.registry.get_sample_value("scheduler_deferred_requests_total") == 0


def test_costly_projects_take_turns(start_cell, planned):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(2))
    submit(cell, [*flood("a", 4), *flood("b", 2)])
    cell.add_worker()
    wait_until(lambda: len(planned) == 6)
    assert "".join(name[0] for name in planned) == "ababaa"


def test_any_number_of_ordinary_requests_is_not_deferred(start_cell, planned):
    cell = start_cell(workers=0)
    submit(cell, [request(f"vm{n}") for n in range(300)])
    worker = cell.add_worker()
    wait_until(lambda: len(cell.events()) == 300)
    assert worker.metrics.registry.get_sample_value("scheduler_deferred_requests_total") == 0


def set_aside(cell, bodies):
    """As by a worker that then died."""
    assert set(submit(cell, bodies)) == {"pending"}
    wait_until(lambda: cell.ledger.client.delete(f"{cell.settings.cell}.placement.requests"))
    assert all(backlogs.defer(cell.ledger, [each["request_id"] for each in bodies], 0, None)[0])


def test_a_backlog_outlives_its_worker_and_may_be_cancelled(start_cell):
    cell = start_cell(workers=0, resend_after_s=1)
    cell.add_hosts(*hosts(1))
    set_aside(cell, bodies := flood("noisy", 3))
    assert requests.resend(cell.ledger, 9, queue_is_empty=True, overtaken=0)[0].bodies == []
    cell.client.cancel(bodies[1]["request_id"])
    [(taken_to_its_death, _)], _ = backlogs.take(cell.ledger, 1, 1000)
    assert bodies[0]["request_id"] in taken_to_its_death

    cell.add_worker()
    ends = [result(outcome(cell, each["request_id"])) for each in bodies]
    assert ends == ["h1", "cancelled", "h1"]


def test_a_backlog_leaves_others_half_of_the_room_for_pending_requests(start_cell):
    cell = start_cell(workers=0, max_pending=10)
    set_aside(cell, flood("noisy", 5))
    assert submit(cell, flood("noisy", 1)) == ["full"]
    assert submit(cell, flood("quiet", 6)) == ["pending"] * 5 + ["full"]
