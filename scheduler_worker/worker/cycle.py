"""One batch, from requests to committed outcomes: look, plan, commit, and again for what lost."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from scheduler_worker.contract.events import Reason, failure, timestamp
from scheduler_worker.engine.placement.planner import Decision, Planner
from scheduler_worker.engine.state.world import group_key
from scheduler_worker.ledger import Ledger
from scheduler_worker.ledger.commit import Result, commit
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.worker.contention import Stripes
from scheduler_worker.worker.decoding import Job
from scheduler_worker.worker.outcomes import Planned, prepare, repeat
from scheduler_worker.worker.reporting import Reporter

ROUNDS = 5
_MOST_DISPUTES = 3
_DISPUTED = "refused by the ledger"


@dataclass
class Progress:
    """A batch so far. It survives an outage, so that nothing committed goes unpublished."""

    jobs: list[Job]
    """Those still to be decided."""
    rounds: int = 0
    events: list[bytes] = field(default_factory=list)
    receipts: list[str] = field(default_factory=list)


class Cycle:
    def __init__(self, ledger: Ledger, metrics: WorkerMetrics) -> None:
        self._ledger, self._metrics = ledger, metrics
        self._reporter = Reporter(metrics, ledger.settings.narrow_share)
        self.mirror = Mirror(ledger)
        self.stripes = Stripes()

    def run(self, progress: Progress) -> None:
        """Decide as many jobs as a few rounds allow."""
        while progress.jobs and progress.rounds < ROUNDS:
            self.commit(self.plan(progress.jobs), progress)

    def plan(self, jobs: Sequence[Job]) -> list[Planned]:
        requests = [job.request for job in jobs if job.request]
        world = self.mirror.look(
            [name for request in requests for name in request.instance_ids],
            {group_key(r.project, group.name) for r in requests for group in r.groups},
            [job.request_id for job in jobs if job.request_id],
        )
        world.stripe = self.stripes.mask(world.fleet)
        planner, at = Planner(world), timestamp(world.fleet.now)
        has_room = self.mirror.pending < self._ledger.settings.max_pending
        planned, answered = [], set(self.mirror.answered)
        for job in jobs:
            if job.request_id in answered:
                planned.append(repeat(job))
                continue
            if job.request_id:
                answered.add(job.request_id)
            decision = self._decide(job, planner)
            may_wait = has_room or job.sent is not None
            planned.append(prepare(job, decision, world.fleet, at, may_wait=may_wait))
        self._reporter.note_narrow_rules(planned, world)
        return planned

    def commit(self, planned: Sequence[Planned], progress: Progress) -> None:
        consumed = max(each.job.sent or 0 for each in planned)
        committed = commit(self._ledger, self.mirror, [each.proposal for each in planned], consumed)
        progress.jobs, progress.rounds = [], progress.rounds + 1
        if committed.receipt:
            progress.receipts.append(committed.receipt)
        for each, (result, event) in zip(planned, committed.results, strict=True):
            self._reporter.report(each, result)
            if event:
                # Also for a repeat: whoever sent it again may have missed its event.
                progress.events.append(event)
            elif result in (Result.LOST, Result.DISPUTED, Result.AGAIN):
                self._learn(each, result)
                progress.jobs.append(each.job)

    def _decide(self, job: Job, planner: Planner) -> Decision:
        if job.doomed or job.request is None:
            return Decision(project=job.project, outcome=job.doomed or {})
        started, mark = time.perf_counter(), planner.world.mark()
        try:
            decision = planner.plan(job.request, job.avoid)
        except Exception:
            log.exception("the engine failed", request_id=job.request_id)
            planner.world.undo_to(mark)
            outcome = failure(Reason.INTERNAL_ERROR, "The scheduler failed on this request")
            return Decision(project=job.project, outcome=outcome)
        self._metrics.decision.observe(time.perf_counter() - started)
        if job.avoid and not decision.choices:
            # A host that the ledger refused might have done, so lack of room would be untrue.
            return Decision(project=decision.project, outcome=_disagreement(job))
        return decision

    def _learn(self, planned: Planned, result: Result) -> None:
        job = planned.job
        if result is Result.LOST:
            self.stripes.lost_a_race()
        elif result is Result.DISPUTED:
            hosts = [choice.site["host"] for choice in planned.decision.choices]
            job.avoid.update(dict.fromkeys(hosts, _DISPUTED))
            if len(job.avoid) > _MOST_DISPUTES:
                job.doomed = _disagreement(job)


def _disagreement(job: Job) -> dict[str, object]:
    summary = "The ledger refused what the scheduler found room for"
    return failure(Reason.INTERNAL_ERROR, summary, f"{summary}, on {', '.join(job.avoid)}")
