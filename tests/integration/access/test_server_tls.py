"""TLS and passwords towards Redis, Sentinel and RabbitMQ."""

import shutil
from contextlib import closing
from urllib.parse import quote

import pytest
import trustme

from conductor import Subscriber
from conductor.local.children import Child
from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.ledger import Ledger, LedgerUnavailableError
from scheduler_worker.runtime.settings import Settings
from tests.support.access import vm
from tests.support.servers import RabbitServer, RedisServer, accepts, free_port, wait_until

pytestmark = pytest.mark.slow

PASSWORD = "s3cr3t/@:;?%41"
QUOTED = quote(PASSWORD, safe="")


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ours")
    trustme.CA().cert_pem.write_to_path(folder / "theirs")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "leaf")
    return folder


def redis_tls(pems, port):
    return {
        "tls-port": port,
        "tls-cert-file": pems / "leaf",
        "tls-key-file": pems / "leaf",
        "tls-ca-cert-file": pems / "ours",
        "tls-auth-clients": "no",
    }


@pytest.fixture(scope="module")
def redis_port(pems, tmp_path_factory):
    options = redis_tls(pems, port := free_port()) | {"requirepass": PASSWORD}
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    user = ["--user", "app", "on", f">{PASSWORD}", "~*", "&*", "+@all", "-@admin"]
    with RedisServer(tmp_path_factory.mktemp("redis"), *words, *user):
        yield port


@pytest.fixture(scope="module")
def rediss(redis_port):
    return {"redis_url": f"rediss://:{QUOTED}@127.0.0.1:{redis_port}/2"}


@pytest.fixture(scope="module")
def acl_user(redis_port):
    return {"redis_url": f"rediss://app:{QUOTED}@127.0.0.1:{redis_port}"}


@pytest.fixture(scope="module")
def sentinels(pems, redis_port, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("sentinel"), free_port()
    options = redis_tls(pems, port) | {
        "port": 0,
        "bind": "127.0.0.1",
        "dir": folder,
        "tls-replication": "yes",
        "requirepass": "s3cr3t-of-sentinel",
        "sentinel monitor mymaster": f"127.0.0.1 {redis_port} 1",
        "sentinel auth-pass mymaster": PASSWORD,
    }
    (folder / "conf").write_text("".join(f"{name} {value}\n" for name, value in options.items()))
    command = [shutil.which("redis-server"), str(folder / "conf"), "--sentinel"]
    child = Child(command, log=folder / "log")
    wait_until(lambda: accepts(port), what="Sentinel")
    yield {
        "redis_url": f"sentinels://app:{QUOTED}@127.0.0.1:{port}/3",
        "sentinel_password": "s3cr3t-of-sentinel",
    }
    child.stop()


@pytest.fixture(scope="module")
def amqps(pems, rediss, tmp_path_factory):
    port = free_port()
    config = (
        f"listeners.ssl.1 = 127.0.0.1:{port}\n"
        f"ssl_options.certfile = {pems / 'leaf'}\nssl_options.keyfile = {pems / 'leaf'}\n"
        f"ssl_options.verify = verify_none\ndefault_user = app\ndefault_pass = {PASSWORD}\n"
    )
    server = RabbitServer(tmp_path_factory.mktemp("rabbit"), config)
    server.url = server.url.replace("guest:guest", f"app:{QUOTED}")
    with server:
        wait_until(lambda: accepts(port), what="the TLS listener, which opens after the plain one")
        yield rediss | {"broker_url": f"amqps://app:{QUOTED}@127.0.0.1:{port}"}


def refusals(options):
    """What the ledger and the bus say when they cannot connect."""
    settings = Settings(**options)
    with closing(Ledger(settings)) as ledger, pytest.raises(LedgerUnavailableError) as of_ledger:
        ledger.now()
    with closing(open_bus(settings)) as bus, pytest.raises(BusUnavailableError) as of_bus:
        bus.backlog()
    return str(of_ledger.value), str(of_bus.value)


def changed(options, old, new):
    return {name: value.replace(old, new) for name, value in options.items()}


# One test for each server, so that parallel runs start it once.
@pytest.mark.parametrize("server", ["rediss", "acl_user", "sentinels", "amqps"])
def test_only_the_right_authority_name_and_password_connect(
    server, request, pems, start_cell, monkeypatch
):
    options = request.getfixturevalue(server) | {"tls_ca_file": str(pems / "ours")}
    for wrong, causes in [
        (options | {"tls_ca_file": pems / "theirs"}, ["certificate verify failed"]),
        (options | {"tls_ca_file": None}, ["certificate verify failed"]),
        (changed(options, "127.0.0.1", "localhost"), ["mismatch"]),
        (changed(options, QUOTED, "s3cr3t-wrong"), ["password", "ACCESS_REFUSED"]),
    ]:
        for message in refusals(wrong):
            assert any(cause in message for cause in causes), message
            assert "s3cr3t" not in message

    cell = start_cell(**options)
    for name, value in options.items():
        monkeypatch.setenv(f"SCHEDULER_{name.upper()}", value)
    cell.add_hosts({"name": "h1", "inventory": {"vcpu": 1}})
    with Subscriber("upstream", cell=cell.settings.cell, retry_s=0) as subscriber:
        outcome = cell.client.place(vm())
        assert outcome.selections[0].host == "h1"
        assert next(subscriber.events(idle_s=60)) == outcome
    assert "s3cr3t" not in cell.http.get("/metrics").text


def test_a_wrong_password_for_sentinel_itself(sentinels, pems):
    wrong = {"sentinel_password": "s3cr3t-wrong", "tls_ca_file": pems / "ours"}
    for message in refusals(sentinels | wrong):
        assert "password" in message
        assert "s3cr3t" not in message
