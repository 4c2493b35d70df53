"""One batch, from requests to committed outcomes: look, plan, commit, and again for what lost."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from scheduler_worker.contract.events import REQUEST, Reason, timestamp
from scheduler_worker.engine.analysis.making_room import FOR_A_BATCH, Adviser
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.placement.planner import Decision, Planner
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import Ledger, LedgerUnavailableError
from scheduler_worker.ledger.commit import Result, commit
from scheduler_worker.ledger.constants import OVERFLOW
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.ledger.requests import causes
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.worker.contention import Contention
from scheduler_worker.worker.decoding import WorkItem
from scheduler_worker.worker.fairness import Allowance
from scheduler_worker.worker.outcomes import Planned, prepare, repeat
from scheduler_worker.worker.reporting import Reporter

ROUNDS = 5
_MOST_DISPUTES = 3
_DISPUTED = "refused by the ledger"
_LEAST_SPLIT = 48
"""A smaller batch is not worth a second call."""


class Chores(NamedTuple):
    """Other work, to do while Redis runs a commit."""

    settle: Callable[[Callable[[], object]], object]
    """Publishes earlier events. It is given work to do while it waits for the broker."""
    read_ahead: Callable[[], object]


@dataclass
class Progress:
    """A batch so far. It survives an outage, so that nothing committed goes unpublished."""

    items: list[WorkItem]
    """Those still to be decided."""
    rounds: int = 0
    events: list[bytes] = field(default_factory=list)
    receipts: list[str] = field(default_factory=list)
    allowance: Allowance | None = None
    postponed: list[WorkItem] = field(default_factory=list)
    """Those for which the allowance was not enough."""
    chores: Chores | None = None


class Cycle:
    def __init__(self, ledger: Ledger, metrics: WorkerMetrics) -> None:
        self._ledger, self._metrics = ledger, metrics
        self._reporter = Reporter(metrics, ledger.settings.narrow_share)
        self.mirror = Mirror(ledger)
        self.contention = Contention()
        self._parts: Iterator[list[Planned]] = iter(())
        """It plans the rest of the batch."""
        self._timings: list[float] = []

    def run(self, progress: Progress) -> None:
        """Decide as many requests as a few rounds allow."""
        while progress.items and progress.rounds < ROUNDS:
            size = len(progress.items)
            # Committing two thirds takes about as long as planning the last.
            at_first = size * 2 // 3 if progress.chores and size >= _LEAST_SPLIT else None
            self.commit(self.plan(progress.items, progress.allowance, at_first), progress)

    def plan(
        self,
        items: Sequence[WorkItem],
        allowance: Allowance | None = None,
        at_first: int | None = None,
    ) -> list[Planned]:
        """With `at_first` only so many. `commit` plans the rest, on the same look."""
        requests = [item.request for item in items if item.request]
        world = self.mirror.look(
            [name for request in requests for name in request.instance_ids],
            {group_key(r.project, group.name) for r in requests for group in r.groups},
            [item.request_id for item in items if item.request_id],
        )
        # Operations make only moves, so a batch without any costs no further read.
        moves = [item for item in items if item.action == "move"]
        made_by_us = causes(self._ledger, [str(item.request_id) for item in moves if item.request])
        for item in moves:
            item.cause = made_by_us.get(str(item.request_id), REQUEST)
        world.own_share = self.contention.own_share(world.fleet)
        if at_first:
            world.mix.read()  # or the first part could be counted twice
        self._parts = self._plan_parts(items, at_first, allowance, world)
        return next(self._parts)

    def _plan_parts(
        self,
        items: Sequence[WorkItem],
        at_first: int | None,
        allowance: Allowance | None,
        world: World,
    ) -> Iterator[list[Planned]]:
        decisions = self._decide_each(allowance.within(items) if allowance else items, world)
        at, cell = timestamp(world.fleet.now), self._ledger.settings.cell
        for count in (at_first, None):
            # One step for all and then the next: each then stays in the processor's caches.
            mark = world.mark()
            try:
                decided = list(islice(decisions, count))
            except LedgerUnavailableError:
                world.undo_to(mark)  # the mirror must keep only what is committed
                raise
            planned = [
                prepare(item, decision, world, at, cell=cell, may_wait=self._may_wait(item))
                if decision
                else repeat(item)
                for item, decision in decided
            ]
            for seconds in self._timings:
                self._metrics.decision.observe(seconds)
            self._timings.clear()
            self._reporter.note_narrow_rules(planned, world)
            yield planned

    def _decide_each(
        self, items: Iterable[WorkItem], world: World
    ) -> Iterator[tuple[WorkItem, Decision | None]]:
        """None for a request that has an outcome already."""
        planner, answered = Adviser(world, FOR_A_BATCH), set(self.mirror.answered)
        for item in items:
            is_new = item.request_id not in answered
            if item.request_id:
                answered.add(item.request_id)
            yield item, self._decide(item, planner) if is_new else None

    def _may_wait(self, item: WorkItem) -> bool:
        return item.sent is not None or self.mirror.pending < self._ledger.settings.max_pending

    def commit(self, planned: Sequence[Planned], progress: Progress) -> None:
        planned, proposals = list(planned), [each.proposal for each in planned]

        def work(chores: Chores) -> None:
            if rest := self._plan_the_rest():
                planned.extend(rest)
                proposals.extend([each.proposal for each in rest])
            else:
                chores.read_ahead()

        def meanwhile() -> None:
            if chores := progress.chores:
                chores.settle(lambda: work(chores))

        consumed = max(item.sent or 0 for item in progress.items or [p.item for p in planned])
        committed = commit(self._ledger, self.mirror, proposals, consumed, meanwhile)
        progress.postponed[:0] = progress.items[len(planned) :]
        progress.items, progress.rounds = [], progress.rounds + 1
        progress.receipts += committed.receipts
        self._reporter.report(planned, [result for result, _ in committed.results])
        for each, (result, events) in zip(planned, committed.results, strict=True):
            if events:
                # Also for a repeat: whoever sent it again may have missed its event.
                progress.events += events
            elif result in (Result.LOST, Result.DISPUTED, Result.OVERFLOW, Result.AGAIN):
                self._learn(each, result)
                progress.items.append(each.item)

    def _plan_the_rest(self) -> list[Planned]:
        try:
            return next(self._parts, [])
        except LedgerUnavailableError:
            return []  # they are postponed

    def _decide(self, item: WorkItem, planner: Planner) -> Decision:
        if item.refusal or item.request is None:
            return Decision(project=item.project, refusal=item.refusal)
        may_wait = self._may_wait(item)
        started, mark = time.perf_counter(), planner.world.mark()
        try:
            decision = planner.plan(item.request, item.disputed_hosts, may_wait=may_wait)
        except LedgerUnavailableError:
            raise  # while it read a host's VMs
        except Exception:
            log.exception("the engine failed", request_id=item.request_id)
            planner.world.undo_to(mark)
            refusal = Refusal(Reason.INTERNAL_ERROR, "The scheduler failed on this request")
            return Decision(project=item.project, refusal=refusal)
        self._timings.append(time.perf_counter() - started)
        if item.disputed_hosts and not decision.choices:
            # A host that the ledger refused might have done, so lack of room would be untrue.
            return Decision(project=decision.project, refusal=_disagreement(item))
        return decision

    def _learn(self, planned: Planned, result: Result) -> None:
        item = planned.item
        if result is Result.LOST:
            self.contention.lost_a_race()
        elif result is Result.OVERFLOW:
            item.refusal = Refusal(Reason.QUOTA_EXCEEDED, f"With this request, {OVERFLOW}")
        elif result is Result.DISPUTED:
            decision = planned.decision
            claims = decision.keeping.claims if decision.keeping else decision.allocations
            hosts = [claim.get("target", claim["site"])["host"] for claim in claims]
            item.disputed_hosts.update(dict.fromkeys(hosts, _DISPUTED))
            if len(item.disputed_hosts) > _MOST_DISPUTES:
                item.refusal = _disagreement(item)


def _disagreement(item: WorkItem) -> Refusal:
    summary = "The ledger refused what the scheduler found room for"
    return Refusal(
        Reason.INTERNAL_ERROR, summary, f"{summary}, on {', '.join(item.disputed_hosts)}"
    )
