"""A small HTTP client that costs far less than the server it measures."""

import asyncio
import json
import time
from collections import Counter
from contextlib import contextmanager
from threading import Event, Thread

import uvloop


def message(method, path, body):
    content = json.dumps(body).encode()
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


class _Caller(asyncio.Protocol):
    """Sends the next message as soon as the last is answered."""

    def __init__(self, messages, statuses, done):
        self._messages, self._statuses, self._done = messages, statuses, done

    def connection_made(self, transport):
        self._transport = transport
        self._next()

    def data_received(self, data):
        if data.startswith(b"HTTP/1.1 "):
            self._statuses[int(data[9:12])] += 1
        if data.endswith(b"}"):
            self._next()

    def _next(self):
        if following := next(self._messages, None):
            self._transport.write(following)
        else:
            self._transport.close()
            self._done.set_result(None)


def calls_per_second(port, messages, expected, clients=64):
    """For routes that answer with a JSON object."""

    async def run():
        loop, rest = asyncio.get_running_loop(), iter(messages)
        finished = [loop.create_future() for _ in range(clients)]
        for done in finished:
            caller = _Caller(rest, statuses, done)
            await loop.create_connection(lambda caller=caller: caller, "127.0.0.1", port)
        await asyncio.wait_for(asyncio.gather(*finished), 120)

    statuses, started = Counter(), time.perf_counter()
    uvloop.run(run())
    assert statuses == {expected: len(messages)}, statuses
    return len(messages) / (time.perf_counter() - started)


@contextmanager
def steadily(port, messages, per_second, clients=16):
    """Send calls that are answered with 204, at an even rate, while the block runs."""

    async def call(turn, started):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in range(turn, len(messages), clients):
            await asyncio.sleep(started + number / per_second - time.monotonic())
            if stop.is_set():
                break
            writer.write(messages[number])
            statuses[int((await reader.readuntil(b"\r\n\r\n"))[9:12])] += 1
        writer.close()

    async def run():
        await asyncio.gather(*(call(turn, started) for turn in range(clients)))

    stop, statuses, started = Event(), Counter(), time.monotonic()
    thread = Thread(target=lambda: uvloop.run(run()))
    thread.start()
    try:
        yield
    finally:
        due = (time.monotonic() - started) * per_second
        stop.set()
        thread.join()
    assert statuses.keys() == {204} and statuses[204] > 0.9 * due, (statuses, due)
