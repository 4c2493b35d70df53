"""The subscribers' backlogs, as a gauge. A chore reads them, so no scrape waits for the broker."""

from heapq import nlargest

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler_worker.bus.backlogs import Backlogs
from scheduler_worker.runtime.settings import Settings

_MOST_QUEUES = 100


class SubscriberGauges(Collector):
    def __init__(self, settings: Settings) -> None:
        self._backlogs = Backlogs(settings)
        self._unread: dict[str, int] = {}

    def refresh(self) -> None:
        unread: dict[str, int] = {}
        try:
            unread = self._backlogs.read()
        finally:  # a figure from before an outage would be a claim
            self._unread = unread

    def collect(self) -> list[GaugeMetricFamily]:
        gauge = GaugeMetricFamily(
            "scheduler_subscriber_backlog", "Events in a subscriber's queue", labels=["queue"]
        )
        for queue, count in nlargest(_MOST_QUEUES, self._unread.items(), key=lambda each: each[1]):
            gauge.add_metric([queue], count)
        return [gauge]
