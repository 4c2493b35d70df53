"""Watching an operation from a terminal. Nothing here moves it on."""

import time

from conductor.cli.output import amounts, counted, records, say, warn
from conductor.client import ApiError, Client
from conductor.client.routes import Outcome, StillPendingError
from scheduler_worker.contract import Operation, OperationSpec, Selected
from scheduler_worker.contract.fields import Json

_POLL_S = 0.2
_CLAIMS_TOLD, _COUNT_EVERY_S = 20, 30
_AWAY_S = 60
"""How long a conductor or a worker may take over its part, however short the timeout is."""


def follow(client: Client, first: Operation, timeout: float, *, wait: bool, as_json: bool) -> bool:
    """Print each outcome until all moves are claimed or, with `wait`, confirmed.

    False if it stopped short of that.
    """
    name, operation, teller = first.operation_id, first, _Teller()
    shown, progressed, since = first.requests, first.progressed, time.monotonic()
    while True:
        try:
            operation = client.operation(name)
            while shown < operation.requests:
                outcome = client.outcome(f"{name}-{shown + 1}", _POLL_S)
                if as_json:
                    records([outcome.model_dump(mode="json")])
                else:
                    teller.tell(outcome, operation)
                shown += 1
        except StillPendingError:
            pass
        except ApiError as error:
            if (
                error.status not in (None, 502, 503, 504)
                or time.monotonic() > since + _AWAY_S + timeout
            ):
                raise
        if operation.state != "running":
            warn([f"{name}: {operation.note}"] if operation.note else [])
            if not as_json:
                say(f"{name} is {operation.state}, with {counted(operation.moved, 'move')} made")
            return operation.state == "finished"
        if operation.progressed != progressed:
            progressed, since = operation.progressed, time.monotonic()
        is_settled = operation.waiting_for in ("confirmations", "room")
        if operation.waiting_for == "room":
            return False
        if is_settled and operation.all_requested and not wait:
            return True
        if time.monotonic() - since > (timeout if is_settled else max(timeout, _AWAY_S)):
            what = (
                f"No move was confirmed in {timeout:g} s" if is_settled else "No move was decided"
            )
            warn([f"{what}; it goes on, and `conductor operations {name} --follow` follows it"])
            return False
        time.sleep(_POLL_S)


def await_moves(client: Client, spec: OperationSpec, timeout: float) -> tuple[Json, bool]:
    """Wait for the moves from and to some hosts. The last plan, and whether it has no steps."""
    before, since = None, 0.0
    while True:
        plan = client.preview_operation(spec)
        if not any(host["leaving"] or host["arriving"] for host in plan["hosts"]):
            return plan, not plan["steps"]
        if plan["hosts"] != before:
            before, since = plan["hosts"], time.monotonic()
        if time.monotonic() - since > timeout:
            warn([f"No move was confirmed in {timeout:g} s"])
            return plan, False
        time.sleep(2 * _POLL_S)


class _Teller:
    """It gives the first claims a line each and then only counts, and says no refusal twice."""

    def __init__(self) -> None:
        self._claims, self._counted_at = 0, 0.0
        self._refusals: set[tuple[str, str]] = set()

    def tell(self, outcome: Outcome, operation: Operation) -> None:
        if not isinstance(outcome, Selected):
            names = ", ".join(map(str, outcome.instance_ids))
            if (names, outcome.reason) not in self._refusals:
                self._refusals.add((names, outcome.reason))
                say(f"Cannot move {names} now: {outcome.message}", "yellow")
            return
        for each in outcome.selections:
            self._claims += 1
            if self._claims <= _CLAIMS_TOLD:
                leaves = each.copies and f"; {amounts(each.copies)} does not stay where it is"
                claim = f"Claimed {each.host} for {each.instance_id}, as {outcome.request_id}"
                say(claim + (leaves or ""))
            elif time.monotonic() > self._counted_at + _COUNT_EVERY_S:
                self._counted_at = time.monotonic()
                say(f"Going on: {operation.moved:,} moved, {len(operation.moves):,} under way")
