"""Whatever happens to requests and VMs, no reservation outlives its request, or is miscounted."""

from hypothesis import event, given, settings

from scheduler_worker.contract import Quota
from scheduler_worker.engine.state.reservations import KEPT
from scheduler_worker.ledger import instances, owners, requests
from scheduler_worker.ledger.connection import pack, unpack
from scheduler_worker.ledger.instances import Release
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from tests.property.generators import seeds, some
from tests.support.by_hand import ByHand
from tests.support.examples import examples
from tests.support.shorthand import group, hosts, request

STEPS = 30
GROUPS = [[group("anti-affinity")], [group("affinity", "close")]]


class Run:
    def __init__(self, hand, rng):
        self.hand, self.rng, self.items, self.vms = hand, rng, [], []

    def submit(self):
        rng, names = self.rng, [f"vm{len(self.vms) + n}" for n in range(self.rng.choice([1, 1, 2]))]
        fields = {"resources": {"vcpu": rng.randint(1, 3)}, "priority": rng.randint(-1, 2)}
        fields |= some(rng, {"project": (0.3, ["small"]), "groups": (0.3, GROUPS)})
        if rng.random() < 0.6:
            # The short wait is over by the time that a worker has the request.
            fields |= {rng.choice(["reserve", "preempt"]): True, "wait_s": rng.choice([600, 1e-3])}
        self.vms += names
        self.items += self.hand.accept(request(" ".join(names), preemptible=True, **fields))
        self.decide()

    def decide(self):
        """Any of them, in any order, and some again."""
        self.hand.decide(self.items[-1:] + self.rng.sample(self.items, min(3, len(self.items))))

    def release(self):
        instances.release(self.hand.ledger, [Release(self.rng.choice(self.vms))])

    def cancel(self):
        requests.cancel(self.hand.ledger, self.rng.choice(self.items).request_id)

    def run_out(self):
        """A request reaches its deadline."""
        item, ledger = self.rng.choice(self.items), self.hand.ledger
        if raw := ledger.client.hget(ledger.key("pending"), item.request_id):
            ledger.client.hset(
                ledger.key("pending"), item.request_id, pack(unpack(raw) | {"accepted": 1})
            )
            self.hand.decide([item])

    def cordon(self):
        owners.cordon(self.hand.ledger, "h1", self.rng.choice(["repair", None]))


@settings(max_examples=examples(32))
@given(seeds)
def test_no_reservation_outlives_its_request(redis_server, rng):
    hand = ByHand(redis_server.url)
    hand.define(*hosts(2, vcpu=4))
    owners.define(hand.ledger, {"project/small": Quota(limits={"vcpu": 4})})
    run = Run(hand, rng)
    steps = [run.submit] * 5 + [run.decide, run.release, run.cancel, run.run_out, run.cordon]
    for step in (run.submit, *rng.choices(steps, k=STEPS)):
        step()
        now = take_snapshot(hand.ledger)
        assert now.reservations.keys() <= now.hashes["pending"].keys()
        named = {v["instance_id"]: by for by, r in now.reservations.items() for v in r["victims"]}
        marked = {
            n: vm["preempted_by"] for n, vm in now.allocations.items() if "preempted_by" in vm
        }
        assert named == marked
    event(f"{min(len(now.reservations), 3)} reservations at the end")
    assert hand.drift() == []
    assert not hand.metrics.registry.get_sample_value("scheduler_claim_disagreements_total")

    for item in run.items:
        requests.cancel(hand.ledger, item.request_id)
    now = take_snapshot(hand.ledger)
    assert not now.reservations
    assert not any(KEPT in each.get("used", ()) for each in now.hashes["accounts"].values())
    hand.ledger.close()
