"""What each broker does with our queues and bindings, where they might differ."""

from contextlib import closing

import msgpack
import pytest
from kombu import Queue

from conductor import Subscriber
from scheduler_worker.bus import open_bus
from scheduler_worker.bus.base import DELIVERY_LIMIT, TAKE_BYTES
from scheduler_worker.bus.connect import connect, event_exchange, request_queue
from scheduler_worker.runtime.settings import Settings
from tests.faults.forks import ForkedCell
from tests.faults.small import refusal
from tests.support.access import vm
from tests.support.servers import wait_until

EVENT = {"version": 1, "time": "2026-01-05T10:00:00.120Z", "event_id": "1"}
PATTERNS = {
    "#": True,
    "placement.selected": True,
    "placement.selected.#": True,
    "#.placement.selected": True,
    "placement.#.selected": True,
    "#.#.*": True,
    "*.*": True,
    "*": False,
    "placement": False,
    "placement.selected.*": False,
    "placement.sel*": False,
    "placement.(selected": False,
    "#.failed.#": False,
}


def new_cell(url):
    return Settings(broker_url=url, cell=vm()["request_id"])


def declare(settings, name, **arguments):
    with connect(settings) as connection:
        Queue(name, queue_arguments=arguments).declare(channel=connection.default_channel)


def test_a_pattern_means_the_same_on_both_brokers(broker_url):
    settings = new_cell(broker_url)
    with connect(settings) as connection, closing(open_bus(settings)) as bus:
        queues = {}
        for n, pattern in enumerate(PATTERNS):
            queue = Queue(f"{settings.cell}.{n}", event_exchange(settings.cell), pattern)
            queues[pattern] = queue.bind(connection.default_channel)
            queues[pattern].declare()
        bus.publish_events([msgpack.packb(EVENT | {"type": "placement.selected"})])
        assert {key: bool(queue.get(no_ack=True)) for key, queue in queues.items()} == PATTERNS


def test_a_take_from_redis_stops_at_its_count_or_bytes_and_keeps_the_order(redis_server):
    texts = [f"{n}" + "x" * (TAKE_BYTES if n in (13, 14) else 1) for n in range(20)]
    with closing(open_bus(new_cell(redis_server.url))) as bus:
        for text in texts:
            bus.publish_requests([f'"{text}"'], None)
        takes = [[msgpack.unpackb(each.body) for each in bus.take(11, 0)] for _ in range(3)]
    assert takes == [texts[:11], texts[11:15], texts[15:]]


def test_a_dead_request_outlasts_any_number_of_deliveries(rabbit_server):
    """RabbitMQ 4 would by default drop it after 20."""
    settings = new_cell(rabbit_server.url)
    with closing(open_bus(settings)) as bus:
        bus.publish_requests(['"deadly"'], None)

    def take_and_die():
        with closing(open_bus(settings)) as bus:
            [delivery] = wait_until(lambda: bus.take(1, 0.05), 20, "the request")
        return delivery.dead

    assert [take_and_die() for _ in range(2 * DELIVERY_LIMIT + 5)][-1]


def test_the_queues_of_the_last_release_are_used_as_they_are(rabbit_server):
    settings = new_cell(rabbit_server.url)
    name, quorum = settings.cell, {"x-queue-type": "quorum"}
    declare(settings, f"{request_queue(name)}.dead", **quorum)
    declare(settings, name, **quorum, **{"x-delivery-limit": 2**31 - 1})
    with Subscriber(name, broker_url=rabbit_server.url, cell=name) as source:
        with closing(open_bus(settings)) as bus:
            bus.publish_events([msgpack.packb(EVENT | {"type": "novel"})])
        assert next(source.events(idle_s=60)).type == "novel"


def test_a_subscribers_queue_of_another_type_is_named_at_once(rabbit_server):
    name = (settings := new_cell(rabbit_server.url)).cell
    declare(settings, name)
    with pytest.raises(ConnectionError, match=f"made differently.*queue '{name}'") as caught:
        Subscriber(name, broker_url=rabbit_server.url, cell=name, retry_s=3600)
    assert "unavailable" not in str(caught.value)


def test_a_request_queue_of_another_type_is_named(rabbit_server, redis_server, tmp_path):
    with ForkedCell(redis_server.url, tmp_path, broker_url=rabbit_server.url) as cell:
        declare(cell.settings, queue := request_queue(cell.settings.cell))
        worker, _ = cell.add_worker(), cell.add_conductor(cell.port)
        wait_until(lambda: not worker.is_alive())
        assert worker.process.exitcode == 1
        assert f"queue '{queue}'" in worker.log.read_text().splitlines()[-1]
        wait_until(lambda: queue in refusal(cell.http.get("/readyz")), ignoring=Exception)
        with connect(cell.settings) as connection:
            connection.default_channel.queue_delete(queue)
        cell.wait_ready()
