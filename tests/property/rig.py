"""A ledger and two workers' cycles, with a list for a broker, so that a test sets every order."""

from collections import Counter
from uuid import uuid4

from conductor.service.cell import Cell
from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import JSON
from scheduler_worker.ledger import requests
from scheduler_worker.ledger.connection import unpack
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode
from scheduler_worker.worker.rendering import render_outcome
from tests.property.books import Books
from tests.support.servers import wait_until

WORKERS = (0, 1)


class Rig:
    def __init__(self, redis_url):
        name = f"t{uuid4().hex[:8]}"
        self.cell = Cell(Settings(cell=name, redis_url=redis_url, max_builds_per_host=2))
        self.ledger, self.metrics = self.cell.ledger, WorkerMetrics()
        self.cycles = [Cycle(self.ledger, self.metrics) for _ in WORKERS]
        self.plans = {}
        """By worker, what it has planned and not yet committed."""
        self.queue, self.ever_sent = [], []
        self.outcomes = {}
        self.causes = {}
        """For the requests that operations made."""
        self.seen = Counter()

    def send(self, bodies, sent):
        deliveries = [Delivery(body.encode(), JSON, sent) for body in bodies]
        self.queue += deliveries
        self.ever_sent += deliveries

    def plan(self, worker, count):
        deliveries, self.queue = self.queue[:count], self.queue[count:]
        if items := [item for delivery in deliveries for item in decode(delivery)]:
            self.plans[worker] = self.cycles[worker].plan(items)
            newcomer = Cycle(self.ledger, self.metrics).plan(items)
            assert _decided(self.plans[worker]) == _decided(newcomer), "the mirror has drifted"

    def commit(self, worker):
        if not (planned := self.plans.pop(worker, None)):
            return
        before, progress = Books(self.ledger), Progress([])
        self.note_finished([each.item.request_id for each in planned])
        self.cycles[worker].commit(planned, progress)
        assert not any(item.disputed_hosts for item in progress.items), (
            "the commit disputed the engine"
        )
        self.queue += [Delivery(item.body.encode(), JSON, item.sent) for item in progress.items]
        self.seen["planned again"] += len(progress.items)

        asked = {each.item.request_id: each.item.request for each in planned}
        expected = before.holdings()
        after = Books(self.ledger)
        for event in map(unpack, progress.events):
            if self._is_new_outcome(event):
                self._apply(event, asked[event["request_id"]], expected)
        assert after.holdings() == expected
        after.check_claims(before, asked)
        # The shortest holds end now, so that no later step depends on how fast it ran.
        committed = self.ledger.now()
        wait_until(lambda: any(self.ledger.now() > committed + 1 for _ in range(100)))

    def note_finished(self, request_ids):
        """Learn of outcomes that no worker wrote."""
        for status in requests.look_up(self.ledger, request_ids):
            if status.event:
                self._is_new_outcome(status.event)

    def _is_new_outcome(self, event):
        if event["type"] == "placement.waiting":
            self.seen["waiting"] += 1
            return False
        assert event["cause"] == self.causes.get(event["request_id"], "request")
        first = self.outcomes.setdefault(event["request_id"], event)
        assert first == event, "a request has two outcomes"
        self.seen[event.get("reason", "selected") if first is event else "repeat"] += 1
        return first is event

    def _apply(self, event, request, holdings):
        """What the contract says that an outcome does to the instances."""
        assert event.get("reason") != "internal_error"
        if (
            request.action == "retry"
            and event.get("reason", "invalid_request") != "invalid_request"
        ):
            for name in request.instance_ids:
                del holdings[name]
        for selection in event.get("selections", ()):
            name = selection["instance_id"]
            assert (name in holdings) == (request.action != "place")
            claim, old = holdings.get(name, (None, []))
            assert len(old) < 2, "it was moving already"
            assert request.claim in (None, claim)
            if request.action in ("move", "retry"):
                assert selection["host"] != old[0]["host"]
            merged = (old[0]["resources"] if old else {}) | request.resources
            site = {key: selection[key] for key in ("host", "pools")}
            site["resources"] = {resource: n for resource, n in merged.items() if n}
            kept = old if request.action in ("move", "resize") else []
            holdings[name] = (request.request_id, [*kept, site])
            self.seen[request.action] += 1


def _decided(planned):
    return [render_outcome(each.decision) for each in planned]
