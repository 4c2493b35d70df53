"""A worker's /metrics, /healthz and /readyz."""

from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest


def serve_probes(
    host: str, port: int, registry: CollectorRegistry, is_ready: Callable[[], bool]
) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._answer(200, generate_latest(registry), CONTENT_TYPE_LATEST)
                case "/readyz" if not is_ready():
                    self._answer(503, b"cannot reach the ledger or the broker\n")
                case "/readyz" | "/healthz":
                    self._answer(200, b"ok\n")
                case _:
                    self._answer(404, b"try /metrics, /healthz or /readyz\n")

        def log_message(self, *_: Any) -> None:
            """Scrapes are not worth a line."""

        def _answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer((host, port), Handler)
    Thread(target=server.serve_forever, daemon=True).start()
