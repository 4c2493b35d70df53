"""A network between the product and one of the test's servers, which a test can spoil."""

import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event, Thread

_CHUNK = 1 << 20


class Relay(ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Passage)
        self.target = ("127.0.0.1", server.port)
        self.url = server.url.replace(f":{server.port}", f":{self.server_address[1]}")
        self.edit = lambda question, reply: reply
        """Gives what to pass on for a reply. With nothing, the connection breaks."""
        self.is_broken, self.flowing, self.sockets = False, Event(), set()
        self.flowing.set()
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        _hang_up(*self.sockets)

    @contextmanager
    def broken(self):
        """As a server that has died."""
        self.is_broken = True
        _hang_up(*self.sockets)
        try:
            yield
        finally:
            self.is_broken = False

    @contextmanager
    def silent(self):
        """As a server that hangs: connections stay open, and nothing comes back."""
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()


class _Passage(BaseRequestHandler):
    def handle(self):
        relay, client, self.question = self.server, self.request, b""
        with socket.create_connection(relay.target) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            relay.sockets.add(client)
            asking = Thread(target=self._pass, args=[client, server, self._note], daemon=True)
            asking.start()
            self._pass(server, client, self._edit)
            asking.join()
            relay.sockets.discard(client)

    def _note(self, data):
        self.question += data
        return data

    def _edit(self, reply):
        question, self.question = self.question, b""
        return self.server.edit(question, reply)

    def _pass(self, source, sink, change):
        with suppress(OSError):
            while not self.server.is_broken and (data := change(source.recv(_CHUNK))):
                self.server.flowing.wait()
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
