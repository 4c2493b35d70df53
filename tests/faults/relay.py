"""A network in front of one of the test's servers, which a test can spoil."""

import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Condition, Thread

_CHUNK = 1 << 20
_GREETINGS = {"replica": b"\r\nREPLCONF\r\n", "sentinel": b"\r\nsentinel-"}
"""How Redis's own peers give themselves away. Every other peer is a `client`."""
_EVERYONE = ("client", *_GREETINGS)


class Relay(ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Passage)
        self.target, self.port = ("127.0.0.1", server.port), self.server_address[1]
        self.url = server.url.replace(f":{server.port}", f":{self.port}")
        self.edit = lambda question, reply: reply
        """Gives what to pass on for a reply. With nothing, the connection breaks."""
        self.is_broken, self.sockets = False, set()
        self._silenced, self._changed = (), Condition()
        Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.hang_up()

    def hang_up(self):
        """What is on its way is lost."""
        _hang_up(*self.sockets)

    @contextmanager
    def broken(self):
        """As a server that has died."""
        self.is_broken = True
        self.hang_up()
        try:
            yield
        finally:
            self.is_broken = False

    @contextmanager
    def silent(self, *peers):
        """As a partition, from these kinds of peer or from all.

        Connections stay open, and what was sent meanwhile arrives afterwards, even if its sender
        has long given up.
        """
        self._silenced = peers or _EVERYONE
        try:
            yield
        finally:
            with self._changed:
                self._silenced = ()
                self._changed.notify_all()

    def wait_until_open(self, peer):
        with self._changed:
            self._changed.wait_for(lambda: peer not in self._silenced)


class _Passage(BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        self.question, self.peer = b"", "client"
        with suppress(ConnectionError), socket.create_connection(relay.target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            relay.sockets |= {client, server}
            asking = Thread(target=self._pass, args=[client, server, self._note], daemon=True)
            asking.start()
            self._pass(server, client, self._edit)
            asking.join()
            relay.sockets -= {client, server}

    def _note(self, data):
        self.question += data
        self.peer = next((peer for peer, mark in _GREETINGS.items() if mark in data), self.peer)
        return data

    def _edit(self, reply):
        question, self.question = self.question, b""
        return self.server.edit(question, reply)

    def _pass(self, source, sink, change):
        with suppress(OSError):
            while not self.server.is_broken and (data := change(source.recv(_CHUNK))):
                self.server.wait_until_open(self.peer)
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
