"""Messages as AMQP 0-9-1 frames, many to a write.

`basic_publish` would make four system calls for each message, and wake the broker for each.
py-amqp still encodes the method and the properties, but only once for messages that are alike.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from struct import Struct
from typing import Any

from amqp import Message, spec
from amqp.serialization import dumps

from scheduler_worker.bus.base import Outgoing

_LONGEST_CORRELATION_ID = 255
"""In bytes; a request ID may have as many characters."""
_BYTES_PER_WRITE = 16 << 10
_METHOD, _HEADER, _BODY = 1, 2, 3
_FRAME_START, _FRAME_END = Struct(">BHI"), b"\xce"
_HEADER_START = Struct(">HHQ")


def framed(
    channel: Any, exchange: str, messages: Sequence[Outgoing]
) -> Iterator[tuple[int, bytes]]:
    """Runs of messages as they go on the wire, each with its count."""
    number: int = channel.channel_id
    longest = channel.connection.frame_max - _FRAME_START.size - len(_FRAME_END)

    def frame(kind: int, payload: bytes) -> bytes:
        return _FRAME_START.pack(kind, number, len(payload)) + payload + _FRAME_END

    frames, count = bytearray(), 0
    for position, each in enumerate(messages, 1):
        frames += frame(_METHOD, _method(exchange, each.routing_key))
        frames += frame(_HEADER, _header(each))
        for start in range(0, len(each.body), longest):
            frames += frame(_BODY, each.body[start : start + longest])
        count += 1
        if len(frames) > _BYTES_PER_WRITE or position == len(messages):
            yield count, bytes(frames)
            frames, count = bytearray(), 0


@lru_cache(64)
def _method(exchange: str, routing_key: str) -> bytes:
    # A request must reach its queue; an event may well have no subscriber.
    arguments = (*spec.Basic.Publish, 0, exchange, routing_key, not exchange, False)
    return bytes(dumps("BBBssbb", arguments))


def _header(message: Outgoing) -> bytes:
    start = _HEADER_START.pack(spec.Basic.Publish[0], 0, len(message.body))
    alike = message.content_type, message.content_encoding, *(message.headers or {}).items()
    correlation_id = (message.correlation_id or "").encode()
    if not 0 < len(correlation_id) <= _LONGEST_CORRELATION_ID:
        return start + _properties(None, *alike)
    # Of our properties it comes last, so it replaces an empty one: a byte for its length.
    return start + _properties("", *alike)[:-1] + len(correlation_id).to_bytes() + correlation_id


@lru_cache(64)
def _properties(
    correlation_id: str | None, content_type: str, encoding: str, *headers: tuple[str, int]
) -> bytes:
    message = Message(
        content_type=content_type,
        content_encoding=encoding,
        application_headers=dict(headers) or None,
        delivery_mode=2,
        correlation_id=correlation_id,
    )
    return bytes(message._serialize_properties())
