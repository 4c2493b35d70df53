"""Carries every operation on: sees what became of its moves, plans again, and requests the next.

Each conductor runs one. All that it knows is in the ledger, and a round is written only if no
operation has changed since it was read, so any of them may take any round, or die in it.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

from conductor.service.cell import View
from conductor.service.operations.control import ended
from conductor.service.operations.looking import looking
from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.operations import MoveUnderWay, Operation, OperationSpec
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.operations import Round, Traffic, next_round
from scheduler_worker.engine.analysis.steps import Task
from scheduler_worker.engine.state.claims import claim_state
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import ConflictError, Ledger, NotFoundError, instances, operations
from scheduler_worker.ledger.operations import Running
from scheduler_worker.ledger.requests import Dispatch, bodies
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.retry import UnavailableError
from scheduler_worker.worker.rendering import render_amounts

_SHORTEST_REST_S, _LONGEST_REST_S = 0.5, 30


class Executor:
    def __init__(self, ledger: Ledger, send: Callable[[Dispatch], object]) -> None:
        self._ledger, self._send, self._view = ledger, send, View(ledger)
        self._due: dict[str, float] = {}
        """When to plan an operation again even if none of its moves has changed."""

    def turn(self) -> None:
        running = operations.running(self._ledger)
        self._due = {o.operation_id: self._due.get(o.operation_id, 0) for o in running.operations}
        for name in list(self._due):
            try:
                if self.advance(name, running):
                    running = operations.running(self._ledger)
            except UnavailableError:
                raise
            except Exception:  # one operation's fault must not hold up the others
                log.exception("an operation failed", operation_id=name)
                self._due[name] = time.monotonic() + _LONGEST_REST_S

    def advance(self, operation_id: str, running: Running) -> bool:
        """Take one round, if there is a reason to. True if `running` is then out of date."""
        old = next((o for o in running.operations if o.operation_id == operation_id), None)
        if old is None:
            return False
        new = _observed(self._ledger, old)
        requests: list[Request] = []
        # A plan made while a request is undecided would not count its claim. After a refusal the
        # operation rests, or a worker that disagrees with us would be asked without end.
        is_undecided = any(move.state == "requested" for move in new.moves)
        has_changed = (new.progressed, new.aborted) != (old.progressed, old.aborted)
        if not is_undecided and (has_changed or time.monotonic() >= self._due.get(operation_id, 0)):
            others = [move for each in running.operations if each is not old for move in each.moves]
            new, requests = self._planned(new, others)
        if new == old:
            return False
        if dispatch := operations.save(self._ledger, running.revision, [new], requests=requests):
            self._send(dispatch)
            if new.state != "running":
                log.info(f"operation {new.state}", operation_id=operation_id, moved=new.moved)
        else:
            self._due[operation_id] = 0
        return True

    def _planned(
        self, old: Operation, others: Sequence[MoveUnderWay]
    ) -> tuple[Operation, list[Request]]:
        spec, started = OperationSpec.model_validate(old.spec), time.monotonic()
        with looking(self._ledger, self._view, spec, old.hosts, old) as (task, world):
            found = next_round(task, world, _traffic(old, others, task, world))
            now, table = world.fleet.now, world.fleet.hosts
            # A rebalance waits neither for the moves of others nor for room, and needs no cordon.
            is_moving, hosts = False, old.hosts
            if spec.empties:
                is_moving = any("target" in world.instances[name] for name in task.residents)
                hosts = [host for host in task.hosts if table.cordoned[table.rows[host]]]
        new, requests = _after(old, found, is_moving=is_moving)
        is_stuck = spec.empties and found.blocked
        if not (requests or new.moves or is_moving or is_stuck or found.has_more):
            return ended(new, timestamp(now)), []
        if not hosts:
            return ended(old, timestamp(now), "Its hosts were uncordoned"), []
        if len(hosts) < len(task.hosts):
            return old.model_copy(update={"hosts": hosts, "waiting_for": "conductor"}), []

        for name, claim, _ in found.aborts:
            with suppress(ConflictError, NotFoundError):  # it has ended in some other way
                instances.settle(self._ledger, "abort", name, claim)
                log.info("aborted", instance_id=name, claim=claim, operation_id=old.operation_id)
        rest = min(max(idle_s(old, now) / 10, _SHORTEST_REST_S), _LONGEST_REST_S)
        self._due[old.operation_id] = time.monotonic() + max(rest, 4 * (time.monotonic() - started))
        return new, requests


def idle_s(operation: Operation, now_ms: int) -> float:
    """How long it has gone without progress."""
    return max(0, now_ms / 1000 - datetime.fromisoformat(operation.progressed).timestamp())


def _observed(ledger: Ledger, old: Operation) -> Operation:
    """The operation with what has become of its moves."""
    # Pending first: a request that is decided between the two reads is then seen by both.
    undecided = bodies(ledger, list({m.claim for m in old.moves if m.state == "requested"}))
    allocations = ledger.fields("allocations", [move.instance_id for move in old.moves])
    moves, moved, aborted, has_progressed = [], old.moved, dict(old.aborted), False
    for move, allocation in zip(old.moves, allocations, strict=True):
        match allocation and claim_state(allocation, move.claim):
            case "moving":
                claimed = {"state": "claimed", "host": allocation["target"]["host"]}
                moves.append(move.model_copy(update=claimed))
                has_progressed |= move.state == "requested"
            case "confirmed":
                moved, has_progressed = moved + 1, True
            case "aborted":
                aborted[move.instance_id] = [*aborted.get(move.instance_id, ()), move.host]
            case _ if move.claim in undecided:
                moves.append(move)
    progressed = timestamp(ledger.now()) if has_progressed else old.progressed
    fields = {"moves": moves, "moved": moved, "aborted": aborted, "progressed": progressed}
    return old.model_copy(update=fields)


def _traffic(own: Operation, others: Sequence[MoveUnderWay], task: Task, world: World) -> Traffic:
    """Moves that leave the hosts that it empties count as its own, whoever asked for them."""
    moves = {move.instance_id: (move.from_host, move.host) for move in own.moves}
    for name in task.residents:
        host, target = world.instances[name]["site"]["host"], world.instances[name].get("target")
        if task.spec.empties and target and target["host"] not in task.hosts:
            moves[name] = (host, target["host"])
    elsewhere = [(m.from_host, m.host) for m in others if m.instance_id not in moves]
    return Traffic(moves.values(), elsewhere)


def _after(old: Operation, found: Round, *, is_moving: bool) -> tuple[Operation, list[Request]]:
    requests, moves = [], list(old.moves)
    for number, (request, step) in enumerate(found.requests, old.requests + 1):
        claim = f"{old.operation_id}-{number}"
        requests.append(request.model_copy(update={"request_id": claim}))
        moves += [
            MoveUnderWay(
                instance_id=name, from_host=here, host=there, claim=claim, state="requested"
            )
            for name, here, there, _ in step.moves
        ]
    if requests or found.aborts:
        waiting_for = "workers" if requests else "conductor"
    else:
        waiting_for = "confirmations" if moves or is_moving or found.has_more else "room"
    fields = {
        "waiting_for": waiting_for,
        "all_requested": not found.has_more,
        "requests": old.requests + len(requests),
        "moves": moves,
        "blocked": found.blocked,
        "lost": old.lost | {name: render_amounts(amounts) for name, _, amounts in found.losses},
    }
    return old.model_copy(update=fields), requests
