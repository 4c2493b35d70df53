"""The ledger or the broker cannot be reached, or its reply never comes."""

import pytest

from scheduler_worker.ledger.scripts import script
from tests.faults.forks import ForkedCell
from tests.faults.relay import Relay
from tests.faults.small import findings, host, listening, refusal, request
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def to_ledger(redis_server):
    with Relay(redis_server) as relay:
        yield relay


@pytest.fixture(params=["redis", "rabbit"])
def to_broker(request):
    with Relay(request.getfixturevalue(f"{request.param}_server")) as relay:
        yield relay


def lose_one_reply(relay, script_name, about):
    """Returns a list that gains the reply once it has been lost."""
    lost, marks = [], (script(script_name).sha.encode(), about.encode())

    def edit(question, reply):
        if lost or reply.startswith(b"-NOSCRIPT") or not all(m in question for m in marks):
            return reply
        return lost.append(reply)

    relay.edit = edit
    return lost


def readiness(cell):
    children = (*cell.conductors, *cell.workers)
    return [cell.http.get(f"{child.url}/readyz").status_code for child in children]


def test_a_commit_whose_reply_is_lost_claims_once_and_is_published(
    to_ledger, start_cell, broker_url
):
    # The outbox must not be what saves it.
    cell = start_cell(redis_url=to_ledger.url, broker_url=broker_url, resend_after_s=3600)
    cell.add_hosts(host())
    requests = [request("first", 5), request("second", 3), request("third", 1)]
    lost = lose_one_reply(to_ledger, "commit", "vm-first")
    with listening(cell) as hear:
        cell.publish(requests)
        heard = hear(3)
    assert lost[0].count(b"written") == 3
    assert [event.get("reason") for event in heard] == [None, None, "no_capacity"]
    assert cell.client.host("h1").used == {"vcpu": 8}
    assert findings(cell, [host()], requests, heard=heard) == []


def test_a_request_recorded_without_a_reply_is_placed_once(to_ledger, start_cell):
    cell = start_cell(redis_url=to_ledger.url, resend_after_s=0.2)
    cell.add_hosts(host())
    lost = lose_one_reply(to_ledger, "accept", "vm-a")
    assert "is unavailable" in refusal(cell.http.post("/v1/placements", json=request("a")))
    assert b"accepted" in lost[0]
    assert cell.client.place(request("a")).selections[0].host == "h1"
    assert findings(cell, [host()], [request("a")]) == []


@pytest.mark.parametrize("outage", [Relay.broken, Relay.silent])
def test_without_the_ledger_nothing_is_ready_and_no_call_hangs(
    to_ledger, redis_server, tmp_path, outage
):
    options = {"broker_url": redis_server.url, "timeout_s": 1}
    with ForkedCell(to_ledger.url, tmp_path, **options) as cell:
        cell.start().add_hosts(host())
        with outage(to_ledger):
            for method, path, body in [
                ("POST", "/v1/placements?timeout=60", request("a")),
                ("GET", "/v1/placements/a?timeout=60", None),
                ("DELETE", "/v1/instances/vm-a", None),
                ("GET", "/v1/hosts", None),
                ("GET", "/readyz", None),
            ]:
                assert refusal(cell.http.request(method, path, json=body))
            wait_until(lambda: readiness(cell) == [503, 503])
            for child in (*cell.conductors, *cell.workers):
                assert cell.http.get(f"{child.url}/healthz").status_code == 200
        wait_until(lambda: readiness(cell) == [200, 200])
        assert cell.client.place(request("b")).selections[0].host == "h1"


@pytest.mark.parametrize("outage", [Relay.broken, Relay.silent])
def test_without_the_broker_nothing_is_ready_and_requests_keep(
    to_broker, redis_server, tmp_path, outage
):
    options = {"broker_url": to_broker.url, "timeout_s": 1, "resend_after_s": 1}
    with ForkedCell(redis_server.url, tmp_path, **options) as cell:
        cell.start().add_hosts(host())
        with listening(cell) as hear:
            with outage(to_broker):
                wait_until(lambda: readiness(cell) == [503, 503])
                assert refusal(cell.http.get("/readyz")) == "The broker is unavailable"
                assert cell.http.post("/v1/placements", json=request("a")).status_code == 202
            wait_until(lambda: readiness(cell) == [200, 200])
            [event] = hear(1)
        assert event["selections"][0]["host"] == "h1"
        assert findings(cell, [host()], [request("a")], heard=[event]) == []
