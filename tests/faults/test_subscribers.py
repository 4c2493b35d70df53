"""A subscriber that is slow or full harms only itself."""

from contextlib import closing, contextmanager

import msgpack
import pytest
from kombu import Queue
from prometheus_client import generate_latest

from conductor import Subscriber
from scheduler_worker.bus import open_bus, quorum
from scheduler_worker.bus.connect import connect, event_exchange
from scheduler_worker.runtime.settings import Settings
from tests.faults.small import findings, host, listening, request
from tests.support.access import vm
from tests.support.cells import metric_values
from tests.support.servers import wait_until


@contextmanager
def plain_queue(settings, name, **arguments):
    """One that a subscriber declares for itself. Gives a function that empties it."""
    with connect(settings) as connection:
        queue = Queue(name, event_exchange(settings.cell), "#", queue_arguments=arguments)
        queue = queue.bind(connection.default_channel)
        queue.declare()
        yield lambda: list(iter(lambda: queue.get(no_ack=True, accept=["msgpack"]), None))


def dropped(worker, queue):
    values = metric_values(generate_latest(worker.metrics.registry).decode())
    return values[f"scheduler_dropped_events_total{{queue={queue}}}"]


def wait_for_backlog(cell, queue, count):
    series = f"scheduler_subscriber_backlog{{queue={queue}}}"
    wait_until(lambda: cell.metrics().get(series) == count, what=f"{series} {count}")


def test_a_full_queue_on_rabbitmq_stops_nothing_and_causes_no_copies(start_cell, rabbit_server):
    full = vm()["request_id"]
    options = {"resend_after_s": 3600, "batch_size": 8, "subscriber_queues": ["gone", full]}
    cell = start_cell(broker_url=rabbit_server.url, **options)
    cell.add_hosts(host(vcpu=100))
    [worker], requests = cell.workers, [request(f"r{n}") for n in range(40)]
    with (
        plain_queue(cell.settings, full, **{"x-max-length": 5, "x-overflow": "reject-publish"}),
        plain_queue(cell.settings, f"{full}.healthy") as empty,
    ):
        cell.publish(*requests)
        cell.client.outcome("r39", 60)
        wait_for_backlog(cell, full, 5)
        cell.stop_workers()
        heard = [message.decode() for message in empty()]
    assert [event["request_id"] for event in heard] == [each["request_id"] for each in requests]
    assert dropped(worker, "") == 35
    assert cell.metrics()["scheduler_oldest_unpublished_seconds"] == 0
    assert findings(cell, [host(vcpu=100)], requests, heard=heard) == []


def test_an_unread_queue_on_rabbitmq_keeps_only_the_newest(rabbit_server, monkeypatch):
    monkeypatch.setattr(quorum, "MOST_UNREAD", 2)
    settings = Settings(broker_url=rabbit_server.url, cell=(name := vm()["request_id"]))
    Subscriber(name, broker_url=rabbit_server.url, cell=name).close()
    head = {"version": 1, "type": "novel", "time": "2026-01-05T10:00:00.120Z"}
    with closing(open_bus(settings)) as bus:
        bus.publish_events([msgpack.packb(head | {"event_id": each}) for each in "abcde"])
    with Subscriber(name, broker_url=rabbit_server.url, cell=name) as source:
        assert next(source.events(idle_s=60)).event_id == "d"


def test_under_a_memory_alarm_a_worker_decides_all_that_is_queued(start_cell, rabbit_server):
    # With this timeout, a worker that waited for the broker even once would fail the test.
    options = {"timeout_s": 100, "batch_size": 2, "resend_after_s": 1}
    cell = start_cell(0, broker_url=rabbit_server.url, **options)
    cell.add_hosts(host(vcpu=100))
    requests = [request(f"r{n}") for n in range(30)]
    cell.publish(*requests)
    with listening(cell) as hear:
        with rabbit_server.memory_alarm():
            worker = cell.add_worker()
            wait_until(lambda: len(cell.events()) == len(requests))
            assert cell.metrics()["scheduler_oldest_unpublished_seconds"] > 0
            requests.append(request("late"))
            cell.client.submit(requests[-1])
            wait_until(lambda: "memory or disk alarm" in cell.http.get("/readyz").text)
            wait_until(worker.is_ready)
        cell.client.outcome("late", 60)
        requests.append(request("after"))
        cell.client.place(requests[-1])
        heard = hear(len(requests))
    cell.wait_ready()
    assert findings(cell, [host(vcpu=100)], requests, heard=heard) == []


@pytest.mark.parametrize("bound", [{"max_subscriber_mb": 0.5}, {}], ids=["setting", "maxmemory"])
def test_an_unread_queue_on_redis_keeps_only_the_newest(own_redis, bound):
    most = 0.5 * 2**20 if bound else 2**20
    own_redis.client.config_set("maxmemory", 0 if bound else 10 * most)
    settings = Settings(redis_url=own_redis.url, **bound)
    event = {"version": 1, "type": "novel", "time": "2026-01-05T10:00:00.120Z", "text": "x" * 4000}
    with plain_queue(settings, "unread") as empty, closing(open_bus(settings)) as bus:
        lost = 0
        for first in range(0, 500, 50):
            batch = [msgpack.packb(event | {"event_id": n}) for n in range(first, first + 50)]
            lost += bus.publish_events(batch)["unread"]
        size = own_redis.client.memory_usage("unread", samples=0)
        kept = [message.decode()["event_id"] for message in empty()]
    assert size < 1.2 * most
    assert kept == list(range(lost, 500)) and kept


def test_the_metrics_name_an_unread_queue_on_redis(start_cell, redis_server):
    cell = start_cell(max_subscriber_mb=0.01, batch_size=10, resend_after_s=3600)
    cell.add_hosts(host(vcpu=100))
    [worker], unread = cell.workers, f"{cell.settings.cell}.unread"
    requests = [request(f"r{n}") for n in range(100)]
    with plain_queue(cell.settings, unread):
        cell.publish(requests)
        cell.client.outcome("r99", 60)
        cell.stop_workers()
    kept = redis_server.client.llen(unread)
    assert 0 < kept == 100 - dropped(worker, unread) < 50
    wait_for_backlog(cell, unread, kept)
    assert findings(cell, [host(vcpu=100)], requests) == []


def test_a_queue_that_is_some_other_key_on_redis_stops_nothing(start_cell, redis_server):
    cell = start_cell(resend_after_s=3600)
    cell.add_hosts(host())
    [worker], taken = cell.workers, f"{cell.settings.cell}.taken"
    with plain_queue(cell.settings, taken), listening(cell) as hear:
        redis_server.client.set(taken, "no list")
        cell.client.place(request("a"))
        assert len(hear(1)) == 1
        cell.stop_workers()
    assert dropped(worker, taken) == 1
    assert cell.metrics()["scheduler_oldest_unpublished_seconds"] == 0
