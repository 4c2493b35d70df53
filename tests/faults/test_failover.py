"""A primary with replicas, under Sentinel, and `wait_replicas = 1`."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from threading import Event

import pytest
import redis

from conductor import Client
from conductor.local.children import Child
from conductor.local.stack import redis_command
from tests.faults.small import findings, host, listening, refusal, request
from tests.support.servers import RedisServer, wait_until


class Sentinel(RedisServer):
    def __init__(self, folder, primary):
        super().__init__(folder)
        self.url = f"sentinel://127.0.0.1:{self.port}/0"
        self.config = self.folder / "sentinel.conf"
        self.config.write_text(
            f"bind 127.0.0.1\nport {self.port}\ndir {self.folder}\n"
            f"sentinel monitor mymaster 127.0.0.1 {primary.port} 1\n"
            "sentinel down-after-milliseconds mymaster 2000\n"
            "sentinel failover-timeout mymaster 10000\n"
        )

    def start(self):
        program = redis_command(self.port, self.folder)[0]
        self.child = Child([program, str(self.config), "--sentinel"], log=self.folder / "log")
        wait_until(self._answers, what="Sentinel", ignoring=redis.ConnectionError)


@pytest.fixture
def servers(tmp_path):
    """A Sentinel, the primary, and two replicas."""
    with ExitStack() as stack:

        def start(name, *options):
            server = RedisServer(tmp_path / name, "--repl-diskless-sync-delay", 0, *options)
            return stack.enter_context(server)

        primary = start("primary")
        replicas = [start(name, "--replicaof", "127.0.0.1", primary.port) for name in "ab"]
        wait_until(lambda: primary.client.incr("probe") and primary.client.wait(2, 100) == 2)
        sentinel = stack.enter_context(Sentinel(tmp_path / "sentinel", primary))

        def linked_replicas():
            known = sentinel.client.sentinel_slaves("mymaster")
            return [each["master-link-status"] for each in known].count("ok")

        wait_until(lambda: linked_replicas() == 2)
        yield sentinel, primary, replicas


@contextmanager
def frozen(servers):
    for server in servers:
        server.child.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for server in servers:
            server.child.process.send_signal(signal.SIGCONT)


def test_every_outcome_given_survives_a_failover(servers, start_cell, rabbit_or_none):
    sentinel, primary, _ = servers
    options = {"wait_replicas": 1, "timeout_s": 2, "resend_after_s": 1}
    cell = start_cell(2, redis_url=sentinel.url, broker_url=rabbit_or_none, **options)
    hosts = [host(f"h{n}") for n in range(5)]
    cell.add_hosts(*hosts)
    requests, answers, enough = [], [], Event()

    def send(sender):
        with Client(cell.url, retry_s=120) as client:
            for number in count():
                requests.append(body := request(f"{sender}{number}"))
                outcome = client.place(body, timeout=120)
                answers.append(outcome.model_dump(mode="json", exclude_unset=True))
                if enough.is_set():
                    return

    with listening(cell) as hear, ThreadPoolExecutor() as threads:
        sending = [threads.submit(send, name) for name in "abc"]
        try:
            wait_until(lambda: len(answers) >= 20)
            primary.kill()
            before = len(answers)
            wait_until(lambda: len(answers) >= before + 40, 120)
        finally:
            enough.set()
        for each in sending:
            each.result()
        heard = hear(len(requests))
    assert findings(cell, hosts, requests, answers=answers, heard=heard) == []
    assert sum(each.used["vcpu"] for each in cell.client.hosts()) == 40


def test_nothing_leaves_before_a_replica_has_it(servers, start_cell, broker_url):
    _, primary, replicas = servers
    options = {"wait_replicas": 1, "timeout_s": 1, "resend_after_s": 0.2}
    cell = start_cell(0, redis_url=primary.url, broker_url=broker_url, **options)
    cell.add_hosts(host())
    cell.publish(request("a"))
    with listening(cell) as hear:
        with frozen(replicas):
            cell.add_worker()
            wait_until(lambda: primary.client.exists(cell.ledger.key("outcome:a")))
            # These only read the outcome, on connections that did not write it.
            for answer in (
                cell.http.post("/v1/placements", json=request("a")),
                cell.http.get("/v1/placements/a"),
                cell.http.get("/v1/events"),
                cell.http.get("/readyz"),
            ):
                assert "Only 0 of 1 replicas" in refusal(answer)
            assert hear(0) == []
        heard = hear(1)
    cell.wait_ready()
    assert findings(cell, [host()], [request("a")], heard=heard) == []
