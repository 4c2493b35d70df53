"""The Python client, over a connection that loses calls and replies."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import conductor
from conductor import ApiError, Client, StillPendingError
from scheduler_worker.contract import Adoption, Host, Request
from tests.support.access import vm
from tests.support.servers import free_port

LOST_CALL, LOST_REPLY = "lost call", "lost reply"


class Relay(BaseHTTPRequestHandler):
    """Passes calls on to the cell. Each suffers the next mishap: a loss, or a proxy's own page."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        mishap = self.server.mishaps.pop(0) if self.server.mishaps else None
        self.server.calls += 1
        if mishap == LOST_CALL:
            return
        reply = self.server.cell.http.request(self.command, self.path, content=body)
        if mishap == LOST_REPLY:
            return
        own = (reply.status_code, reply.headers.get("content-type"), reply.content)
        status, kind, content = mishap or own
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass


def page(status):
    return status, "text/html", b"<h1>A proxy's page</h1>"


@pytest.fixture
def relay(roomy):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.cell, server.mishaps, server.calls = roomy, [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(relay):
    with Client(relay.url, retry_s=120) as client:
        yield client


def decisions(cell, instance_id):
    return [event["type"] for event in cell.events() if instance_id in event["instance_ids"]]


@pytest.mark.parametrize("mishap", [LOST_CALL, LOST_REPLY, *map(page, (429, 502, 503, 504))])
def test_a_request_without_an_id_is_placed_once(roomy, relay, client, mishap):
    request = Request(instance_ids=vm()["instance_ids"], resources={"vcpu": 1})
    before = roomy.client.host("big").used["vcpu"]
    relay.mishaps += [mishap, mishap]

    outcome = client.place(request)

    assert (outcome.type, relay.calls) == ("placement.selected", 3)
    assert decisions(roomy, request.instance_ids[0]) == ["placement.selected"]
    assert roomy.client.host("big").used["vcpu"] == before + 1


def test_a_vms_whole_life_with_every_first_reply_lost(relay, client, cell):
    relay.cell, relay.mishaps = cell, [LOST_REPLY, None] * 100
    for name in ("h1", "h2"):
        client.put_host(Host(name=name, inventory={"vcpu": 4}))
    ids = {"instance_ids": ["v"]}
    first = client.outcome(client.submit({**ids, "resources": {"vcpu": 1}, "hold_s": 600}), 60)
    second = client.place({**ids, "action": "retry", "claim": first.request_id, "hold_s": 600})
    assert client.confirm("v", second.request_id).host == "h2"
    undone = client.place({**ids, "action": "move"})
    assert client.abort("v", undone.request_id).host == "h2"
    resized = client.place({**ids, "action": "resize", "resources": {"vcpu": 3}})
    assert client.confirm("v", resized.request_id).resources == {"vcpu": 3}
    assert client.adopt("w", Adoption(host="h1", resources={"vcpu": 1})).state == "active"
    assert sum(host.used["vcpu"] for host in client.hosts()) == 4
    client.release("v", resized.request_id)

    assert [host.used["vcpu"] for host in cell.client.hosts()] == [1, 0]
    assert decisions(cell, "v") == ["placement.selected"] * 4
    assert relay.calls >= 2 * 13


def test_giving_up_names_the_request_that_may_stand(roomy, relay):
    relay.mishaps += [LOST_REPLY] * 1000
    with Client(relay.url, retry_s=0.1) as client, pytest.raises(ApiError) as caught:
        client.place(vm(request_id=None))
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.status is None
    assert roomy.client.outcome(error.request_id, 60).type == "placement.selected"


def test_a_refused_call_is_not_repeated(relay, client):
    with pytest.raises(ApiError, match="vcpus: unknown field") as caught:
        client.place(vm(vcpus=1))
    assert (caught.value.status, relay.calls) == (422, 1)


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (page(200), "is not a conductor"),
        (page(403), "Forbidden"),
        ((403, "application/problem+json", b'{"title": "A gateway says no"}'), "Forbidden"),
        ((403, "application/problem+json", b"cut sh"), "Forbidden"),
    ],
)
def test_another_servers_answer_is_an_api_error(relay, client, reply, complaint):
    relay.mishaps.append(reply)
    with pytest.raises(ApiError, match=complaint):
        client.host("big")


def test_a_conductor_that_is_not_there_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, retry_s=0) as client, pytest.raises(ApiError, match=f"Cannot reach .* {url}"):
        client.host("big")


def test_a_request_that_still_waits_can_be_followed_and_cancelled(cell):
    with pytest.raises(StillPendingError) as caught:
        cell.client.place(vm(request_id=None, wait_s=600), timeout=0.05)
    request_id = caught.value.request_id
    with pytest.raises(StillPendingError, match=request_id):
        cell.client.outcome(request_id)
    assert cell.client.cancel(request_id).reason == "cancelled"
    assert cell.client.outcome(request_id).reason == "cancelled"


def test_threads_share_a_client(relay, client):
    relay.mishaps += [LOST_REPLY] * 16
    requests = [vm(request_id=None) for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(client.place, requests))
    placed = [[each.instance_id for each in outcome.selections] for outcome in outcomes]
    assert placed == [request["instance_ids"] for request in requests]


def test_the_public_names():
    assert conductor.__all__ == ["ApiError", "Client", "StillPendingError", "Subscriber"]
