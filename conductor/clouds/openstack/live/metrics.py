"""The adapter's metrics. Every series starts at zero."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = self._counters(
            "requests", "Requests, by who answered and how", "result", "selected refused by_nova"
        )
        self.fallbacks = self._counters(
            "fallbacks", "Requests that we had to leave to Nova", "cause", "away catching_up error"
        )
        self.shadow = self._counters(
            "shadow",
            "How our answer compared with Nova's",
            "result",
            "same other_host only_we_refuse only_nova_refuses both_refuse",
        )
        self.vetoes = Counter(
            "scheduler_nova_vetoes", "Choices of ours that Nova turned down", registry=registry
        )
        self.seconds = Histogram(
            "scheduler_nova_request_seconds", "Answering Nova", buckets=_SECONDS, registry=registry
        )
        self.followed = Gauge(
            "scheduler_nova_followed_timestamp_seconds",
            "When the ledger was last compared with Placement",
            registry=registry,
        )
        self.unsettled = Gauge(
            "scheduler_nova_unsettled_servers",
            "Servers that are building or moving, or that the ledger could not follow",
            registry=registry,
        )

    def _counters(self, name: str, help_text: str, label: str, values: str) -> dict[str, Counter]:
        counter = Counter(f"scheduler_nova_{name}", help_text, [label], registry=self.registry)
        return {value: counter.labels(value) for value in values.split()}
