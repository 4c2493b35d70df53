"""A primary with replicas, under Sentinel, and `wait_replicas = 1`."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from conductor import Client
from tests.faults.clusters import ReplicatedRedis
from tests.faults.small import findings, host, listening, refusal, request
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def servers(tmp_path):
    with ReplicatedRedis(tmp_path) as servers:
        yield servers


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
    options = {"wait_replicas": 1, "timeout_s": 2, "resend_after_s": 1}
    cell = start_cell(2, redis_url=servers.url, broker_url=rabbit_or_none, **options)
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
            servers.primary.kill()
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
    primary, replicas = servers.primary, servers.replicas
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
