"""Upkeep sends again what was lost, and not what is merely slow. The tests make each step."""

from contextlib import closing
from uuid import uuid4

import pytest

from conductor.service.cell import Cell
from conductor.service.upkeep import Upkeep
from scheduler_worker.bus import open_bus
from scheduler_worker.contract import Request
from scheduler_worker.ledger import requests
from scheduler_worker.ledger.unfinished import unfinished
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode
from tests.faults.small import request
from tests.support.servers import wait_until

_OVERDUE_MS = 5


class Rig:
    """Two conductors' upkeep, and a worker that does nothing until it is told to."""

    def __init__(self, **options):
        hasty = Settings(**options, resend_after_s=_OVERDUE_MS / 1000)
        self.cells = [Cell(hasty), Cell(hasty)]
        self.upkeeps = [Upkeep(cell) for cell in self.cells]
        self.ledger, self.bus = self.cells[0].ledger, open_bus(Settings(**options))
        self.cycle = Cycle(self.ledger, WorkerMetrics())

    def close(self):
        for each in (self.bus, *(cell.ledger for cell in self.cells)):
            each.close()

    def accept(self, names, lose=False):
        for name in names:
            _, dispatch = requests.accept(self.ledger, [Request.model_validate(request(name))])
            if not lose:
                self.bus.publish_requests(*dispatch)
            self._let_time_pass()

    def take(self, count):
        return [wait_until(lambda: self.bus.take(1, 0.1))[0] for _ in range(count)]

    def finish(self, deliveries):
        jobs = [job for delivery in deliveries for job in decode(delivery)]
        self.cycle.run(Progress(jobs))
        self.bus.ack()
        return [job.request_id for job in jobs]

    def resent(self):
        """How many requests have been sent again in all, after a few more rounds of upkeep."""
        for upkeep in self.upkeeps * 3:
            self._let_time_pass()
            upkeep.resend_requests()
        samples = (cell.metrics.registry.get_sample_value for cell in self.cells)
        return sum(sample("scheduler_resent_requests_total") for sample in samples)

    def _let_time_pass(self):
        due = self.ledger.now() + _OVERDUE_MS
        wait_until(lambda: self.ledger.now() > due)


@pytest.fixture
def rig(redis_server, broker_url):
    options = {"cell": f"t{uuid4().hex[:8]}", "redis_url": redis_server.url}
    with closing(Rig(**options, broker_url=broker_url)) as rig:
        yield rig


def test_a_slow_backlog_is_not_sent_again(rig):
    rig.accept("abcdefgh")
    # RabbitMQ hands a consumer a few ahead, so the last would make the queue look empty.
    for name in "abcd":
        assert rig.resent() == 0
        assert rig.finish(rig.take(1)) == [name]


def test_while_a_slow_worker_holds_the_whole_queue_one_request_goes_again(rig):
    rig.accept("abcd")  # as many as RabbitMQ hands a consumer, so it takes no copy too
    held = rig.take(4)
    wait_until(lambda: rig.bus.backlog() == 0)
    assert rig.resent() == rig.resent() == 1
    assert rig.finish(held) == list("abcd")
    assert rig.resent() == 1


def test_requests_that_were_overtaken_go_again_once(rig):
    rig.accept("ab", lose=True)
    rig.accept("cdefgh")
    assert rig.resent() == 0
    assert rig.finish(rig.take(1)) == ["c"]
    assert rig.resent() == rig.resent() == 2
    assert [name for _ in range(6) for name in rig.finish(rig.take(1))] == list("defghab")
    assert unfinished(rig.ledger).pending == 0
