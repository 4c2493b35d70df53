"""What the log and the metrics say of each decision."""

import time
from collections.abc import Sequence

import numpy as np

from scheduler_worker.contract.events import REQUEST
from scheduler_worker.engine.placement.reserving import Keeping
from scheduler_worker.engine.rules.registry import all_checks
from scheduler_worker.engine.rules.rule import RuleId
from scheduler_worker.engine.state.reservations import hosts_of
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.commit import Result
from scheduler_worker.runtime.logs import log, log_each
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.worker.outcomes import Planned
from scheduler_worker.worker.rendering import render_outcome

_QUIET_S = 60
_MOST_NARROW_WARNINGS = 20
"""In each quiet period, one for a rule."""


class Reporter:
    def __init__(self, metrics: WorkerMetrics, narrow_share: float) -> None:
        self._metrics, self._narrow_share = metrics, narrow_share
        self._warned: set[RuleId] = set()
        self._period_ends = 0.0

    def report(self, planned: Sequence[Planned], results: Sequence[Result]) -> None:
        selected = []
        for each, result in zip(planned, results, strict=True):
            if result is Result.WRITTEN and each.decision.choices:
                selected.append(each)
            else:
                self._report_other(each, result)
        self._metrics.count(None, len(selected))
        lines = [
            {"request_id": item.request_id, "instance_id": c.instance_id, "host": c.site["host"]}
            for item, decision, _ in selected
            for c in decision.choices
        ]
        log_each("placed", lines)

    def _report_other(self, planned: Planned, result: Result) -> None:
        item, decision, _ = planned
        ids = {"request_id": item.request_id, "instance_ids": item.instance_ids}
        if decision.keeping and result in (Result.WAITING, Result.PARKED):
            self._report_keeping(decision.keeping, item.request_id)
        if result is Result.WRITTEN:
            outcome = render_outcome(decision)
            self._metrics.count(outcome["reason"])
            shown = {key: outcome[key] for key in ("reason", "message", "rejected", "closest")}
            log.warning("placement failed", **ids, project=decision.project, **shown)
        elif result is Result.WAITING:
            outcome = render_outcome(decision)
            log.info("waiting", **ids, reason=outcome["reason"], message=outcome["message"])
        elif result is Result.LOST:
            self._metrics.conflicts.inc()
        elif result is Result.DISPUTED:
            self._metrics.disputes.inc()
            outcome = render_outcome(decision)
            log.error(
                "the ledger refused what the engine accepted; run the audit", **ids, **outcome
            )
        elif result is Result.CONFLICT:
            self._metrics.dropped["conflict"].inc()
            log.warning("dropped: its request ID belongs to another body", **ids)
        elif result is Result.FORGOTTEN:
            self._metrics.dropped["forgotten"].inc()
            log.warning("dropped: the ledger has no record of accepting it", **ids)

    def _report_keeping(self, keeping: Keeping, request_id: str | None) -> None:
        if keeping.is_change:
            hosts = hosts_of(keeping.reservation) if keeping.reservation else {}
            log.info("keeps room", request_id=request_id, hosts=sorted(set(hosts.values())))
        for name, vm in keeping.victims.items():
            self._metrics.preempted.inc()
            log.warning("preempted", instance_id=name, host=vm["site"]["host"], by=request_id)

    def note_narrow_rules(self, planned: Sequence[Planned], world: World) -> None:
        """Warn of the rule that left few hosts, for the batch's narrowest selection."""
        few = self._narrow_share * len(world.fleet.hosts)
        # An operation's request names its host on purpose.
        asked = (p for p in planned if p.decision.choices and p.item.cause == REQUEST)
        narrow = [p for p in asked if _hosts_fitting(p) < few]
        if (now := time.monotonic()) > self._period_ends:
            self._warned, self._period_ends = set(), now + _QUIET_S
        if not narrow or len(self._warned) >= _MOST_NARROW_WARNINGS:
            return
        item, decision, _ = min(narrow, key=_hosts_fitting)
        left = np.ones(len(world.fleet.hosts), bool)
        for each, check in all_checks(decision.demands[0], world):
            left &= check.passes
            if (count := int(np.count_nonzero(left))) < few:
                if (rule := RuleId(each.id, check.subject)) not in self._warned:
                    self._warned.add(rule)
                    log.warning(
                        "a rule leaves few hosts",
                        rule=check.text,
                        hosts_left=count,
                        hosts_total=len(left),
                        request_id=item.request_id,
                    )
                return


def _hosts_fitting(planned: Planned) -> int:
    return planned.decision.choices[0].hosts_fitting
