"""Where the conductor agrees to listen, and HTTPS."""

import sys

import pytest
import trustme

from conductor import ApiError, Client
from conductor.api import app
from conductor.local.children import Child
from scheduler_worker.runtime.settings import Settings, SettingsError
from tests.support.access import SECRETS, TOKENS
from tests.support.cells import BaseCell
from tests.support.servers import accepts, wait_until


@pytest.fixture
def serve(monkeypatch, redis_server):
    """Does all that `serve` does but bind, and returns the addresses that it would have bound."""

    def serve(host, cert=None, **settings):
        bound = []
        monkeypatch.setattr(app, "run", lambda _app, host, *_: bound.append(host))
        app.serve(Settings(redis_url=redis_server.url, **settings), host, 0, cert, None)
        return bound

    return serve


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.example.com"])
def test_beyond_loopback_needs_tokens(serve, host):
    with pytest.raises(SettingsError, match="without tokens"):
        serve(host)
    assert serve(host, tokens=TOKENS) == [host]


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_loopback_needs_none(serve, host):
    assert serve(host) == [host]


def test_a_certificate_without_its_key_is_a_clear_error(serve, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "cert.pem")
    with pytest.raises(SettingsError, match="a PEM certificate and its key"):
        serve("127.0.0.1", tmp_path / "cert.pem")


def test_https(redis_server, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "theirs.pem")
    leaf = authority.issue_cert("127.0.0.1")
    leaf.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    leaf.private_key_pem.write_to_path(tmp_path / "key.pem")
    cell = BaseCell(redis_server.url, tokens=TOKENS)
    words = [f"--port={cell.port}", *(f"--tls-{n}={tmp_path / n}.pem" for n in ("cert", "key"))]
    child = Child([sys.executable, "-m", "conductor", "serve", *words], cell.env, tmp_path / "log")

    def hosts(server, trusted, retry_s):
        monkeypatch.setenv("SCHEDULER_TLS_CA_FILE", str(tmp_path / trusted))
        with Client(f"{server}:{cell.port}", SECRETS["viewer"], retry_s=retry_s) as client:
            return list(client.hosts())

    try:
        wait_until(lambda: accepts(cell.port), 120)
        assert hosts("https://127.0.0.1", "ours.pem", 0) == []
        # Waiting would cure neither of these, so the client does not.
        with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
            hosts("https://127.0.0.1", "theirs.pem", 3600)
        with pytest.raises(ApiError, match="mismatch"):
            hosts("https://localhost", "ours.pem", 3600)
        with pytest.raises(ApiError, match="Cannot reach"):
            hosts("http://127.0.0.1", "ours.pem", 0)
    finally:
        child.stop()
    assert "s3cr3t" not in child.log.read_text()
