"""A browser, and a proxy to put before a conductor."""

import shutil
from contextlib import contextmanager
from threading import Event, Thread

import httpx
import trustme
import uvicorn
from fastapi import FastAPI, Request, Response
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import free_port, wait_until

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
PROGRAM = next(filter(None, map(shutil.which, BROWSERS)), None)
STAY_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
PREFIX = "/ops/scheduler"


@contextmanager
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=PROGRAM, args=STAY_OFFLINE)


def sign_in(tab, token):
    tab.get_by_label("Token").fill(token)
    tab.get_by_role("button", name="Sign in").click()


def visit(tab, address):
    """Follows a link within the console, and returns once its page is there."""
    script = """address => new Promise(done => {
        if (location.hash.slice(1) === address) dispatchEvent(new HashChangeEvent("hashchange"));
        else location.hash = address;
        const check = (_, watch) => document.body.dataset.waiting || done(watch.disconnect());
        new MutationObserver(check).observe(document.body, {attributeFilter: ["data-waiting"]});
    })"""
    tab.evaluate(script, address)


class Proxy:
    """Serves a conductor over TLS, under a prefix. Clear `open` to hang, or set `down` to fail."""

    def __init__(self, target, folder):
        self.open, self.down = Event(), False
        self.open.set()
        self._http = httpx.Client(base_url=target, trust_env=False, timeout=60)
        app, pem, port = FastAPI(), folder / "proxy.pem", free_port()
        app.get(PREFIX + "/{path:path}")(self._forward)
        trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        options = {"log_config": None, "timeout_graceful_shutdown": 1}
        self._server = uvicorn.Server(uvicorn.Config(app, port=port, ssl_certfile=pem, **options))
        self._thread = Thread(target=self._server.run, daemon=True)
        self.url = f"https://127.0.0.1:{port}{PREFIX}/"

    def __enter__(self):
        self._thread.start()
        wait_until(lambda: self._server.started)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(30)
        self._http.close()

    def _forward(self, path: str, request: Request):
        self.open.wait(60)
        if self.down:
            return Response("<h1>Bad Gateway</h1>", 502, media_type="text/html")
        url = httpx.URL(path=f"/{path}", query=request.scope["query_string"] or None)
        answer = self._http.get(url, headers=request.headers.items())
        return Response(answer.content, answer.status_code, answer.headers)
