"""One thread's calls to the conductors, repeated until they are served."""

import json
import time
from http.client import HTTPConnection, HTTPException

from scheduler_worker.ledger import LedgerUnavailableError
from tests.support.checker import Change
from tests.support.servers import wait_until

PATIENCE_S = 60


class Caller:
    def __init__(self, cell, record, rng):
        self.cell, self.record, self.rng = cell, record, rng
        self.failures = 0
        """Tries that got no answer, and so may take effect at any time."""
        self._links = [HTTPConnection("127.0.0.1", c.port, timeout=30) for c in cell.conductors]

    def close(self):
        for link in self._links:
            link.close()

    def position(self):
        """How many events there are."""
        ledger = self.cell.ledger
        [count] = wait_until(
            # Durably, since a primary that is about to be replaced may have events that will go.
            lambda: ledger.read(("XLEN", ledger.key("events")), durable=True),
            PATIENCE_S,
            ignoring=LedgerUnavailableError,
        )
        return count

    def end_move(self, name, claim, how):
        """`how` is `confirm` or `abort`. An evacuation may have aborted it, or its owner gone."""
        after = self.position()
        status, answer = self.call("POST", f"instances/{name}/{how}", {"claim": claim})
        assert status in (200, 404, 409), answer
        if status != 409:
            self.record.changes.append(Change(after, how, name, claim))

    def call(self, method, path, body=None):
        deadline = time.monotonic() + PATIENCE_S
        if self.rng.random() < 0.2:
            self._links.reverse()
        while time.monotonic() < deadline:
            link = self._links[0]
            try:
                headers = {"Content-Type": "application/json"} if body else {}
                link.request(method, f"/v1/{path}", body and json.dumps(body).encode(), headers)
                response = link.getresponse()
                text = response.read()
            except ConnectionRefusedError:
                link.close()
            except (OSError, HTTPException):
                self.failures += 1
                link.close()
            else:
                if response.status != 503:
                    assert response.status < 500, text
                    return response.status, text and json.loads(text)
                self.failures += 1
            self._links.reverse()
            time.sleep(0.02)
        raise AssertionError(f"No conductor served {method} {path}")
