"""What an operation's planner needs, read from the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from conductor.service.cell import View
from scheduler_worker.contract.operations import Operation, OperationSpec
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.steps import Task
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.allocation import sites
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import Ledger, instances
from scheduler_worker.ledger.requests import bodies


@contextmanager
def looking(
    ledger: Ledger,
    view: View,
    spec: OperationSpec,
    hosts: Sequence[str],
    so_far: Operation | None = None,
) -> Iterator[tuple[Task, World]]:
    """As it is now. Hosts that have been removed are left out."""
    task, moving = Task(spec, hosts, ()), []
    if so_far:
        moving = [move.instance_id for move in so_far.moves]
        task = replace(task, aborted=so_far.aborted, made=so_far.moved + len(moving))
    if spec.request_id:
        yield from _for_a_request(ledger, view, task, moving)
    else:
        yield from _for_hosts(ledger, view, task)


def pending_request(ledger: Ledger, request_id: str) -> Request | None:
    body = bodies(ledger, [request_id]).get(request_id)
    found = Request.model_validate_json(body) if body else None
    return found and found.model_copy(update={"request_id": request_id})


def _for_hosts(ledger: Ledger, view: View, task: Task) -> Iterator[tuple[Task, World]]:
    residents = instances.residents(ledger, list(task.hosts))
    with view.world(residents) as world:
        affine = (
            g for g in world.groups.values() if g.rule and POLICIES[g.rule.policy].binds_members
        )
        if not (others := set().union(*(g.members for g in affine)).difference(residents)):
            yield _narrowed(task, residents, world), world
            return
    with view.world([*residents, *others]) as world:
        yield _narrowed(task, residents, world), world


def _narrowed(task: Task, residents: list[str], world: World) -> Task:
    known = dict.fromkeys(host for host in task.hosts if host in world.fleet.hosts.rows)
    held = [(name, world.instances[name]) for name in residents if name in world.instances]
    still = [name for name, vm in held if any(site["host"] in known for site in sites(vm))]
    return replace(task, hosts=known, residents=still)


def _for_a_request(
    ledger: Ledger, view: View, task: Task, moving: list[str]
) -> Iterator[tuple[Task, World]]:
    """That planner reads the VMs of whichever hosts it comes to need."""
    request = pending_request(ledger, str(task.spec.request_id))
    own, specs = (request.instance_ids, [request]) if request else ([], [])
    with view.world([*moving, *own], specs) as world:
        # It may have been placed between the two reads.
        waits = request if world.instances.keys().isdisjoint(own) else None
        still = [name for name in moving if name in world.instances]
        yield replace(task, hosts=(), residents=still, request=waits), world
