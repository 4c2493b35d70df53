"""Redis at its `maxmemory`."""

from contextlib import contextmanager

import pytest

from conductor import Subscriber
from tests.faults.small import findings, host, listening, refusal, request, subscriber
from tests.support.checker import Change
from tests.support.servers import wait_until


@contextmanager
def full(server):
    server.client.config_set("maxmemory", 1)
    yield
    server.client.config_set("maxmemory", 0)


def test_placements_are_refused_clearly_and_releases_work(own_redis, start_cell, rabbit_or_none):
    cell = start_cell(0, redis_url=own_redis.url, broker_url=rabbit_or_none, resend_after_s=1)
    cell.add_hosts(host())
    old, queued, cancelled = request("old", 8), request("queued", 8), request("cancelled")
    with listening(cell) as hear:
        cell.add_worker()
        cell.client.place(old)
        cell.stop_workers()
        cell.client.submit(queued)
        cell.client.submit(cancelled)
        with full(own_redis):
            worker = cell.add_worker()
            answer = cell.http.post("/v1/placements", json=request("refused"))
            assert "out of memory" in refusal(answer)
            assert "out of memory" in refusal(cell.http.get("/readyz"))
            assert cell.metrics()["scheduler_ledger_up"] == 0
            assert cell.client.cancel("cancelled").reason == "cancelled"
            cell.client.release("vm-old")
            assert cell.client.host("h1").used == {"vcpu": 0}
            assert cell.client.call("GET", "audit")["findings"] == []
            assert cell.http.get("/v1/placements/queued?timeout=0.5").status_code == 202
            assert not worker.is_ready()
        assert cell.client.outcome("queued", 60).selections[0].host == "h1"
        heard = hear(3)
    wait_until(worker.is_ready)
    cell.wait_ready()
    assert cell.http.get("/v1/placements/refused").status_code == 404
    seen = {"heard": heard, "changes": [Change(2, "release", "vm-old")]}
    assert findings(cell, [host()], [old, queued, cancelled], **seen) == []


def test_a_subscriber_can_empty_the_queue_that_filled_redis(own_redis, start_cell):
    cell = start_cell(redis_url=own_redis.url)
    cell.add_hosts(host())
    subscriber(cell).close()
    queue = f"{cell.settings.cell}.upstream"
    cell.publish([request("a"), request("b")])
    wait_until(lambda: own_redis.client.llen(queue) == 2)
    with full(own_redis):
        with subscriber(cell) as source:
            events = iter(source)
            assert [next(events).request_id for _ in range(2)] == ["a", "b"]
        assert own_redis.client.keys(f"{queue}*") == []
        # A new queue would collect nothing, so that must not pass in silence.
        with pytest.raises(ConnectionError, match="maxmemory"):
            Subscriber("new", broker_url=own_redis.url, cell=cell.settings.cell, retry_s=0)
