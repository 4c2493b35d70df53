"""Events through `Subscriber`, on both brokers."""

from contextlib import closing
from functools import partial
from itertools import islice

import msgpack
import pytest

from conductor import Subscriber
from scheduler_worker.bus import open_bus
from scheduler_worker.contract import Event, Expired, Failed, Selected
from scheduler_worker.runtime.settings import Settings
from tests.support.access import vm
from tests.support.servers import RedisServer, free_port


def take(subscriber, count):
    return list(islice(subscriber.events(idle_s=60), count))


def ids(events):
    return [event.event_id for event in events]


class Feed:
    """A cell's event exchange, with no worker: the test says what is published."""

    def __init__(self, url):
        self.settings = Settings(broker_url=url, cell=vm()["request_id"])
        cell = self.settings.cell
        self.subscribe = partial(Subscriber, f"{cell}.upstream", broker_url=url, cell=cell)

    def publish(self, *event_ids, kind="placement.future"):
        event = {"version": 1, "type": kind, "time": "2026-01-05T10:00:00.120Z", "novel": 7}
        with closing(open_bus(self.settings)) as bus:
            bus.publish_events([msgpack.packb(event | {"event_id": each}) for each in event_ids])


@pytest.fixture
def feed(broker_url):
    return Feed(broker_url)


@pytest.mark.parametrize("event_format", ["msgpack", "json"])
def test_each_event_comes_as_its_class(start_cell, broker_url, event_format):
    cell = start_cell(broker_url=broker_url, event_format=event_format)
    cell.add_hosts({"name": "h1", "inventory": {"vcpu": 1}})
    name = cell.settings.cell
    with Subscriber(f"{name}.upstream", broker_url=broker_url, cell=name) as subscriber:
        placed = cell.client.place(vm(hold_s=0.01))
        refused = cell.client.place(vm(resources={"vcpu": 2}))
        events = {type(event): event for event in take(subscriber, 3)}
    assert (events[Selected], events[Failed]) == (placed, refused)
    assert (events[Expired].host, events[Expired].instance_ids) == ("h1", placed.instance_ids)


def test_a_type_or_field_of_a_later_release_is_kept(feed):
    with feed.subscribe() as subscriber:
        feed.publish("a")
        [event] = take(subscriber, 1)
    assert (type(event), event.type, event.novel) == (Event, "placement.future", 7)


@pytest.mark.parametrize("types", [["host.*", "pool.gone"], "host.*"])
def test_only_the_types_asked_for_come(feed, types):
    with feed.subscribe(types) as subscriber:
        feed.publish("a")
        feed.publish("b", kind="host.gone")
        assert ids(take(subscriber, 1)) == ["b"]


def test_a_repeat_is_passed_over(feed):
    with feed.subscribe() as subscriber:
        feed.publish("a", "a", "b", "a", "c")
        assert ids(take(subscriber, 3)) == ["a", "b", "c"]
        assert list(subscriber.events(idle_s=0.05)) == []


def test_the_queue_collects_while_its_reader_is_away(feed):
    feed.subscribe().close()
    feed.publish("a", "b")
    with feed.subscribe() as subscriber:
        assert ids(take(subscriber, 1)) == ["a"]
    with feed.subscribe() as subscriber:
        assert ids(take(subscriber, 1)) == ["b"]


def test_the_event_that_a_reader_fails_on_comes_again(feed):
    with pytest.raises(KeyError), feed.subscribe() as subscriber:
        feed.publish("a", "b")
        for event in subscriber:
            {"a": "handled"}[event.event_id]
    with feed.subscribe() as subscriber:
        assert ids(take(subscriber, 1)) == ["b"]


def test_it_reconnects_after_the_broker_restarts(tmp_path):
    with RedisServer(tmp_path) as server, (feed := Feed(server.url)).subscribe() as subscriber:
        feed.publish("a")
        assert ids(take(subscriber, 1)) == ["a"]
        server.stop()
        server.start()
        feed.publish("b")
        assert ids(take(subscriber, 1)) == ["b"]


@pytest.mark.parametrize("scheme", ["redis", "amqp"])
def test_a_broker_that_stays_away_is_a_connection_error(scheme):
    server = f"127.0.0.1:{free_port()}"
    with pytest.raises(ConnectionError, match=f"{server} is unavailable"):
        Subscriber("upstream", broker_url=f"{scheme}://{server}", retry_s=0)
