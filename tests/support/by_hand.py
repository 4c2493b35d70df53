"""A ledger with a worker's cycle and no broker or threads, so that a test takes every step."""

from uuid import uuid4

from conductor.service.adopting import adopt
from conductor.service.cell import Cell
from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import JSON
from scheduler_worker.contract import Adoption, Host, Request
from scheduler_worker.ledger import owners, requests
from scheduler_worker.ledger.connection import unpack
from scheduler_worker.ledger.maintenance import audit
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode


class ByHand:
    def __init__(self, redis_url, **settings):
        options = {"cell": f"t{uuid4().hex[:8]}", "redis_url": redis_url, **settings}
        self.cell = Cell(Settings(**options))
        self.ledger, self.metrics = self.cell.ledger, WorkerMetrics()
        self.cycle = Cycle(self.ledger, self.metrics)

    def define(self, *hosts):
        owners.define(self.ledger, {f"host/{each['name']}": Host(**each) for each in hosts})

    def adopt(self, vms):
        adopt(self.cell, {name: Adoption(**vm) for name, vm in vms.items()}, "merge")

    def accept(self, *bodies):
        """The requests as a worker takes them from the queue."""
        _, dispatch = requests.accept(self.ledger, [Request(**body) for body in bodies])
        deliveries = (Delivery(body.encode(), JSON, dispatch.sent) for body in dispatch.bodies)
        return [job for delivery in deliveries for job in decode(delivery)]

    def decide(self, jobs):
        """Their events."""
        progress = Progress(jobs)
        self.cycle.run(progress)
        assert not progress.items
        return [unpack(event) for event in progress.events]

    def ask(self, *bodies):
        return self.decide(self.accept(*bodies))

    def drift(self):
        snapshot = take_snapshot(self.ledger)
        world = snapshot.world(policy_of(self.cell.settings))
        found = audit.audit(self.ledger, snapshot, world, audit.GRACE_S)
        return [each for each in found if each.to_json()["drift"]]
