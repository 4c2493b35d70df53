"""Our frames are the very bytes that py-amqp would send."""

from io import BytesIO
from types import SimpleNamespace

import pytest
from amqp import Message, spec
from amqp.method_framing import frame_writer
from amqp.serialization import dumps

from scheduler_worker.bus.amqp_frames import framed
from scheduler_worker.bus.base import Outgoing
from scheduler_worker.bus.connect import JSON, MSGPACK

CHANNEL = SimpleNamespace(channel_id=3, connection=SimpleNamespace(frame_max=4096, bytes_sent=0))
TOO_LONG = "é" * 128
MESSAGES = [
    Outgoing(key, b"x" * size, content_type, correlation_id, headers)
    for key, content_type in (("placement.selected", MSGPACK), ("queue", JSON))
    for size in (1, 4088, 4089, 20_000)
    for correlation_id in (None, "a", "é" * 127 + "a", TOO_LONG)
    for headers in (None, {"sent": 2**41})
]


@pytest.mark.parametrize("exchange", ["", "events"])
def test_frames_are_those_of_the_library(exchange):
    expected = BytesIO()
    write = frame_writer(CHANNEL.connection, expected)
    for each in MESSAGES:
        message = Message(
            each.body,
            content_type=each.content_type,
            content_encoding=each.content_encoding,
            application_headers=each.headers,
            delivery_mode=2,
            correlation_id=None if each.correlation_id == TOO_LONG else each.correlation_id,
        )
        method = dumps("Bssbb", (0, exchange, each.routing_key, not exchange, False))
        write(1, CHANNEL.channel_id, spec.Basic.Publish, method, message)
    counts, runs = zip(*framed(CHANNEL, exchange, MESSAGES), strict=True)
    assert b"".join(runs) == expected.getvalue()
    assert sum(counts) == len(MESSAGES) > len(runs) > 1
