"""The baseline: plain kombu that answers each request with a selection, and decides nothing."""

import sys
import uuid
from contextlib import suppress

from kombu import Connection, Consumer, Producer, Queue
from prometheus_client import CollectorRegistry

from scheduler_worker.bus.connect import event_exchange, request_queue
from scheduler_worker.runtime.probes import serve_probes
from scheduler_worker.runtime.settings import load_settings

settings = load_settings()
producer = Producer(
    Connection(settings.broker), event_exchange(settings.cell), serializer="msgpack"
)


def answer(request, message):
    [instance_id] = request["instance_ids"]
    event = {
        "version": 1,
        "type": "placement.selected",
        "event_id": uuid.uuid4().hex,
        "time": "2026-01-05T10:00:00.120Z",
        "request_id": request["request_id"],
        "instance_ids": [instance_id],
        "project": "default",
        "selections": [{"instance_id": instance_id, "host": "host000000", "pools": {}}],
        "warnings": [],
    }
    producer.publish(event, routing_key=event["type"], correlation_id=request["request_id"])
    message.ack()


connection = Connection(settings.broker)
queue = Queue(request_queue(settings.cell), no_declare=True)
with Consumer(connection, [queue], callbacks=[answer], accept=["msgpack"], prefetch_count=256):
    serve_probes("127.0.0.1", int(sys.argv[-1]), CollectorRegistry(), lambda: True)
    while True:
        with suppress(TimeoutError):
            connection.drain_events(timeout=1)
