"""Prometheus metrics. A label with a fixed set of values has each from the start, at zero."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from scheduler_worker.contract.events import Reason

_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)


class OutcomeMetrics:
    """Kept by every process that commits outcomes."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        results = self.counter("placements", "Final outcomes", "result")
        reasons = self.counter("placement_failures", "Final failures", "reason")
        self._selected, self._failed = results.labels("selected"), results.labels("failed")
        self._reasons = {reason.value: reasons.labels(reason.value) for reason in Reason}
        self._dropped_events = self.counter(
            "dropped_events", "Events that a subscriber's full queue lost", "queue"
        )
        self._dropped_events.labels("")

    def count(self, reason: str | None, times: int = 1) -> None:
        """Count failures for a reason or, without one, selections."""
        if reason is None:
            self._selected.inc(times)
        else:
            self._failed.inc(times)
            self._reasons[reason].inc(times)

    def count_dropped_events(self, by_queue: Mapping[str, int]) -> None:
        for queue, count in by_queue.items():
            self._dropped_events.labels(queue).inc(count)

    def counter(self, name: str, help_text: str, *labels: str) -> Counter:
        return Counter(f"scheduler_{name}", help_text, labels, registry=self.registry)


class WorkerMetrics(OutcomeMetrics):
    def __init__(self) -> None:
        super().__init__()
        self.conflicts = self.counter("claim_conflicts", "Claims that lost a race")
        self.disputes = self.counter(
            "claim_disagreements", "Claims that the commit refused although nothing had changed"
        )
        self.preempted = self.counter("preempted_instances", "VMs that were named as victims")
        self.requeued = self.counter("requeued_requests", "Requests put back on the queue")
        self.deferred = self.counter(
            "deferred_requests", "Times that a request was put in its project's backlog"
        )
        dropped = self.counter("dropped_requests", "Messages that got no outcome", "cause")
        self.dropped = {cause: dropped.labels(cause) for cause in ("conflict", "forgotten")}
        self.queue_wait = self._histogram(
            "queue_wait_seconds", "From a conductor's sending to a worker's taking", _SECONDS
        )
        self.decision = self._histogram("decision_seconds", "Planning one request", _SECONDS)
        self.batch_size = self._histogram(
            "batch_size", "Requests in one cycle", (1, 2, 4, 8, 16, 32, 64, 128, 256, 1000)
        )

    def _histogram(self, name: str, help_text: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"scheduler_{name}", help_text, buckets=buckets, registry=self.registry)
