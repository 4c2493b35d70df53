"""Running operations as Prometheus gauges, read at each scrape."""

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from conductor.service.operations.executor import idle_s
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, operations


class OperationGauges(Collector):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def collect(self) -> list[GaugeMetricFamily]:
        try:
            running, now = operations.running(self._ledger).operations, self._ledger.now()
        except LedgerUnavailableError:
            return []
        return [
            GaugeMetricFamily("scheduler_operations", "Operations that run", len(running)),
            GaugeMetricFamily(
                "scheduler_operation_stuck_seconds",
                "The longest that a running operation has had no move claimed or confirmed",
                max((idle_s(each, now) for each in running), default=0),
            ),
        ]
