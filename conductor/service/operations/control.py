"""What an operator does with operations: preview, start and cancel."""

from conductor.service.cell import View
from conductor.service.hosts import select
from conductor.service.operations.looking import looking, pending_request
from conductor.service.operations.previewing import preview
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import MAX_HOSTS, Operation, OperationSpec
from scheduler_worker.contract.patches import differences
from scheduler_worker.engine.explain.warnings import unknown_to_keep, warnings_about
from scheduler_worker.engine.state.reservations import hosts_of
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import (
    ConflictError,
    Ledger,
    NotFoundError,
    changes,
    operations,
    owners,
)
from scheduler_worker.runtime.ids import new_id

MOST_RUNNING = 100
_REASONS = {"drain": "draining", "evacuation": "evacuating"}


class Control:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._view = ledger, View(ledger)

    def preview(self, spec: OperationSpec, by: str, *, cordon: bool) -> Json:
        hosts = self._hosts(spec)
        if cordon:
            self._cordon(spec, hosts, by)
        # Read after the cordon, when no new claim can reach these hosts.
        with looking(self._ledger, self._view, spec, hosts) as (task, world):
            return preview(task, world)

    def plan_of(self, operation_id: str) -> Json:
        found = self.read(operation_id)
        spec = OperationSpec.model_validate(found.spec)
        with looking(self._ledger, self._view, spec, found.hosts, found) as (task, world):
            return preview(task, world)

    def read(self, operation_id: str) -> Operation:
        if found := operations.find(self._ledger, operation_id):
            return found
        raise NotFoundError(f"There is no operation {operation_id}")

    def start(self, spec: OperationSpec, by: str) -> Operation:
        """It takes its hosts, and their moves under way, from any operation that has them.

        But a rebalance leaves to a drain or an evacuation the hosts that it is emptying.
        """
        name = spec.operation_id or f"op-{new_id()[:12]}"
        given = spec.model_copy(update={"operation_id": None}).to_json()
        while True:
            revision, running = operations.running(self._ledger)
            if known := operations.find(self._ledger, name):
                if known.spec != given:
                    raise ConflictError(f"Operation {name} was started before with another body")
                return known
            hosts, now = self._hosts(spec), timestamp(self._ledger.now())
            if not spec.empties:
                hosts = _not_being_emptied(hosts, running)
            new = Operation(
                operation_id=name,
                kind=spec.kind,
                spec=given,
                hosts=hosts,
                by=by,
                started=now,
                progressed=now,
            )
            new, *reduced = _take_over(new, running)
            if len(running) - sum(each.state != "running" for each in reduced) >= MOST_RUNNING:
                raise ConflictError(f"{MOST_RUNNING} operations are running; cancel one first")
            self._cordon(spec, hosts, by)
            change = changes.entry(by, "started", "operation", [name], differences({}, given))
            if operations.save(self._ledger, revision, [new, *reduced], change=change):
                return new

    def cancel(self, operation_id: str, by: str) -> Operation:
        """Moves that are claimed go on, and the hosts stay cordoned."""
        while True:
            revision = operations.running(self._ledger).revision
            if (old := self.read(operation_id)).state != "running":
                return old
            new = ended(old, timestamp(self._ledger.now()), f"Cancelled by {by}")
            requests = list({move.claim for move in old.moves if move.state == "requested"})
            change = changes.entry(by, "cancelled", "operation", [operation_id])
            if operations.save(self._ledger, revision, [new], cancelled=requests, change=change):
                return new

    def _hosts(self, spec: OperationSpec) -> list[str]:
        with self._view.world() as world:
            if unknown := [host for host in spec.hosts if host not in world.fleet.hosts.rows]:
                raise NotFoundError(f"There is no host {unknown[0]}")
            if mistakes := list(unknown_to_keep(spec.keep, world.fleet)):
                raise InvalidRequestError(f"keep: {mistakes[0]}")
            if spec.request_id:
                return self._reserved_for(spec.request_id, world)
            found = list(dict.fromkeys(spec.hosts)) or select(world.fleet, spec.where)
            if not found:
                none = f"No host has {' and '.join(map(str, spec.where))}"
                why = (
                    [none, *warnings_about(spec.where, world.fleet)]
                    if spec.where
                    else ["There are no hosts"]
                )
                raise NotFoundError(". ".join(why))
        if len(found) > MAX_HOSTS:
            raise InvalidRequestError(f"where: an operation takes at most {MAX_HOSTS} hosts")
        return found

    def _reserved_for(self, request_id: str, world: World) -> list[str]:
        if (request := pending_request(self._ledger, request_id)) is None:
            raise NotFoundError(f"There is no pending request {request_id}")
        if request.action != "place":
            raise InvalidRequestError(
                f"request_id: room is made for new VMs, not a {request.action}"
            )
        reservation = world.reservations.get(request_id)
        if not (hosts := sorted(set(hosts_of(reservation).values())) if reservation else []):
            raise ConflictError(f"No room is kept for {request_id}; `conductor pending` says why")
        return hosts

    def _cordon(self, spec: OperationSpec, hosts: list[str], by: str) -> None:
        if not spec.empties:
            return
        reason = _REASONS[spec.kind] if spec.reason is None else spec.reason
        change = changes.entry(by, "cordoned", "host", note=reason)
        owners.cordon_all(self._ledger, dict.fromkeys(hosts, reason), change, keep_reason=True)


def ended(operation: Operation, now: str, cancelled: str = "") -> Operation:
    """Finished, unless there is a reason for which it was cancelled."""
    state = "cancelled" if cancelled else "finished"
    fields = {"state": state, "note": cancelled, "ended": now, "waiting_for": None}
    return operation.model_copy(update=fields)


def _not_being_emptied(hosts: list[str], running: list[Operation]) -> list[str]:
    taken = {host for each in running if each.kind != "rebalance" for host in each.hosts}
    if left := [host for host in hosts if host not in taken]:
        return left
    raise ConflictError("All of these hosts are being emptied")


def _take_over(new: Operation, running: list[Operation]) -> list[Operation]:
    """The new operation, and then those that lose hosts to it."""
    taken, moves, reduced = set(new.hosts), [], []
    # One that makes room shares its hosts with all but another for the same request.
    for old in (o for o in running if o.spec.get("request_id") == new.spec.get("request_id")):
        left = [host for host in old.hosts if host not in taken]
        if not left:
            moves += old.moves
            emptied = old.model_copy(update={"moves": []})
            reduced.append(ended(emptied, new.started, f"Taken over by {new.operation_id}"))
        elif len(left) < len(old.hosts):
            moves += [move for move in old.moves if move.from_host in taken]
            kept = [move for move in old.moves if move.from_host not in taken]
            reduced.append(old.model_copy(update={"hosts": left, "moves": kept}))
    return [new.model_copy(update={"moves": moves}), *reduced]
