"""Drains and evacuations, as steps of the ledger's state machine."""

from collections import Counter
from contextlib import suppress

from hypothesis.stateful import rule

from conductor.service.operations.control import Control
from conductor.service.operations.executor import Executor
from scheduler_worker.contract import OperationSpec
from scheduler_worker.ledger import NotFoundError, operations, owners
from tests.property import generators
from tests.property.books import Books
from tests.property.generators import seeds


class Overtaken(Executor):
    """Another conductor takes the whole round while this one is planning it."""

    def _planned(self, old, others):
        planned = super()._planned(old, others)
        Executor(self._ledger, self._send).advance(
            old.operation_id, operations.running(self._ledger)
        )
        return planned


class Operating:
    """Needs `ledger`, `rig`, `books`, `claims`, `seen` and `work` of the machine."""

    @rule(rng=seeds)
    def operate(self, rng):
        control, running = Control(self.ledger), operations.running(self.ledger).operations
        if running and rng.random() < 0.2:
            cancelled = control.cancel(rng.choice(running).operation_id, "test")
            self.rig.note_finished([move.claim for move in cancelled.moves] or ["none"])
            for host in cancelled.hosts:
                with suppress(NotFoundError):
                    owners.cordon(self.ledger, host, None)
        elif self.books.vms and (not running or rng.random() < 0.2):
            used = sorted({vm["host"] for vm in self.books.vms.values()})
            spec = OperationSpec(
                operation_id=f"op{len(operations.every(self.ledger))}",
                kind=rng.choice(["drain", "evacuation"]),
                hosts=rng.sample(used, min(len(used), rng.choice([1, 1, 2]))),
                at_once=rng.choice([1, 2]),
                **generators.some(rng, {"per_host": (0.4, [1]), "whole_groups": (0.3, [True])}),
            )
            control.start(spec, "test")
        for old in operations.running(self.ledger).operations:
            self._advance(old, rng.choice([Executor, Overtaken]))
        self.work(rng)

    def _advance(self, old, conductor):
        before, sent = Books(self.ledger), len(self.rig.ever_sent)
        conductor(self.ledger, lambda dispatch: self.rig.send(*dispatch)).advance(
            old.operation_id, operations.running(self.ledger)
        )
        new, after = operations.find(self.ledger, old.operation_id), Books(self.ledger)
        assert len(self.rig.ever_sent) - sent == new.requests - old.requests

        for name, vm in before.vms.items():
            if after.vms[name] != vm:
                assert (old.kind, after.vms[name]["moving_to"]) == ("evacuation", None)
                assert vm["moving_to"]["host"] in old.hosts
        if new.state == "finished":
            assert not [vm for vm in after.vms.values() if vm["host"] in new.hosts]
        if added := [move for move in new.moves if move.claim not in {m.claim for m in old.moves}]:
            self._check_bounds(new, added)
            self.claims += [(move.instance_id, move.claim) for move in added]
            self.rig.causes |= {move.claim: new.kind for move in added}
            self.seen[new.kind] += 1

    def _check_bounds(self, operation, added):
        spec = OperationSpec(**operation.spec)
        goes_alone = len({move.claim for move in operation.moves}) == 1
        assert len(operation.moves) <= spec.at_once or goes_alone
        every = [m for each in operations.running(self.ledger).operations for m in each.moves]
        for move in added:
            assert move.host not in (*operation.hosts, *operation.aborted.get(move.instance_id, ()))
            for host in (move.from_host, move.host) if spec.per_host else ():
                there = Counter(m.claim for m in every if host in (m.from_host, m.host))
                assert there.total() <= spec.per_host or len(there) == 1
