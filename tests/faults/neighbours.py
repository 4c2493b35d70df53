"""A second cell on the same servers, with a light and steady load."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from conductor import Client
from tests.faults import small
from tests.faults.caller import PATIENCE_S
from tests.faults.forks import ForkedCell
from tests.support.checker import Finding
from tests.support.servers import wait_until

_HOSTS = [small.host(f"h{number}", vcpu=100) for number in range(4)]
_PAUSE_S = 0.2


class Neighbour(ForkedCell):
    def __enter__(self):
        self.start().add_hosts(*_HOSTS)
        self._requests, self._answers, self._enough = [], [], Event()
        self._sending = ThreadPoolExecutor(1).submit(self._send)
        return self

    def stop(self):
        self._enough.set()
        super().stop()

    def wait_for_progress(self):
        sent, what = len(self._requests), f"an outcome in {self.settings.cell}"
        wait_until(lambda: len(self._answers) > sent, PATIENCE_S, what)

    def findings(self):
        self._enough.set()
        self._sending.result()
        found = small.findings(self, _HOSTS, self._requests, answers=self._answers)
        return [Finding("neighbour", f"{self.settings.cell}: {each}") for each in found]

    def _send(self):
        with Client(self.url, retry_s=PATIENCE_S) as client:
            while not self._enough.wait(_PAUSE_S):
                self._requests.append(body := small.request(f"r{len(self._requests)}"))
                outcome = client.place(body, timeout=PATIENCE_S)
                self._answers.append(outcome.model_dump(mode="json", exclude_unset=True))
