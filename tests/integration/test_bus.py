import json

import msgpack
import pytest
from kombu import Consumer, Queue

from scheduler_worker.bus.connect import JSON, connect, event_exchange
from tests.support.servers import wait_until

HOST = {"name": "h1", "inventory": {"vcpu": 8}}


def request(name, **fields):
    return {"request_id": name, "instance_ids": [f"vm-{name}"], "resources": {"vcpu": 1}, **fields}


@pytest.mark.parametrize("event_format", ["msgpack", "json"])
def test_plain_kombu_can_send_requests_and_read_events(start_cell, broker_url, event_format):
    cell = start_cell(broker_url=broker_url, event_format=event_format)
    cell.add_hosts(HOST)
    received = []
    with connect(cell.settings) as connection:
        name = f"{cell.settings.cell}.failures"
        queue = Queue(name, event_exchange(cell.settings.cell), routing_key="placement.failed")
        with Consumer(connection, [queue], on_message=received.append, accept=[event_format]):
            cell.publish(request("fits"))
            big = request("big", resources={"vcpu": 9})
            cell.publish(json.dumps(big).encode(), content_type=JSON)
            connection.drain_events(timeout=60)
        [message] = received
        message.ack()
    assert message.delivery_info["routing_key"] == "placement.failed"
    assert message.properties["correlation_id"] == "big"
    assert message.decode() == cell.client.call("GET", "placements", "big")
    assert message.decode()["instance_ids"] == ["vm-big"]
    assert cell.client.outcome("fits", 60).selections[0].host == "h1"


def test_bad_messages_fail_singly_and_stop_nothing(start_cell, broker_url):
    cell = start_cell(broker_url=broker_url)
    cell.add_hosts(HOST)
    cell.publish(b"\xc1 garbage")
    cell.publish(msgpack.packb(request("pickled")), content_type="application/x-python-serialize")
    cell.publish(
        [
            request("typo", resorces={}),
            {"request_id": 7, "instance_ids": ["vm-x", 7]},
            request("good"),
        ]
    )
    wait_until(lambda: len(cell.events()) == 5)
    assert [(e["request_id"], e["instance_ids"], e.get("reason")) for e in cell.events()] == [
        (None, [], "invalid_request"),
        (None, [], "invalid_request"),
        ("typo", ["vm-typo"], "invalid_request"),
        (None, ["vm-x", None], "invalid_request"),
        ("good", ["vm-good"], None),
    ]
    assert cell.events()[2]["message"] == "resorces: unknown field"


def test_the_longest_request_id_is_served(start_cell, broker_url):
    cell = start_cell(broker_url=broker_url)
    cell.add_hosts(HOST)
    outcome = cell.client.place(request("x", request_id="é" * 255))
    assert outcome.type == "placement.selected"
    wait_until(lambda: cell.metrics()["scheduler_oldest_unpublished_seconds"] == 0, 20)
