"""Operations and their plans, for people."""

from collections.abc import Sequence

from conductor.cli.output import amounts, counted, say, table, warn
from scheduler_worker.contract import Operation
from scheduler_worker.contract.fields import Json

_HOSTS_NAMED = 3
_WHERE = {"staying": "on it", "leaving": "moving out", "arriving": "moving in or resizing"}


def show_steps(plan: Json, *, with_totals: bool) -> None:
    lost = {each["instance_id"]: each["resources"] for each in plan["lost"]}
    rows = [
        (move["instance_id"], move["from"], move["to"], _data(move, lost))
        for step in plan["steps"]
        for move in step
    ]
    columns = 4 if any(row[-1] for row in rows) else 3
    table(["Instance", "From", "Would go to", "Data"][:columns], [row[:columns] for row in rows])
    for each in plan["cancelled"]:
        say(f"To be cancelled: the move of {each['instance_id']} to {each['to']}", "yellow")
    for each in plan["lost"]:
        size = amounts(each["resources"])
        say(f"Lost: the local disk of {each['instance_id']} on {each['host']}, {size}", "red")
    warn(plan["warnings"])
    if with_totals:
        _show_totals(plan)


def show_status(plan: Json, *, with_totals: bool) -> None:
    for each in plan["blocked"]:
        say(f"Blocked: {', '.join(each['instance_ids'])}: {each['message']}", "red")
        for remedy in each["remedies"]:
            say(f"  Remedy: {remedy['text']}", "cyan")
    if plan["skipped"]:
        say(f"Skipped: {', '.join(plan['skipped'])}")
    for host in plan["hosts"]:
        left = [f"{counted(len(host[k]), 'VM')} {word}" for k, word in _WHERE.items() if host[k]]
        if left:
            say(f"{host['host']} is not empty: {', '.join(left)}", "yellow")
        else:
            say(f"{host['host']} is empty", "green")
    if with_totals and (plan["steps"] or plan["blocked"]):
        _show_totals(plan)


def show_operations(found: Sequence[Operation]) -> None:
    rows = [
        (
            *(each.operation_id, each.kind, _hosts(each), _state(each)),
            *(each.moved, len(each.moves), len(each.blocked), each.started, each.by),
        )
        for each in found
    ]
    headings = [
        "Operation",
        "Kind",
        "Hosts",
        "State",
        "Moved",
        "Moving",
        "Blocked",
        "Started",
        "By",
    ]
    table(headings, rows, empty="There are no operations")


def show_operation(operation: Operation) -> None:
    show_operations([operation])
    if operation.note:
        say(operation.note)
    if operation.moves:
        say()
        rows = [(m.instance_id, m.from_host, m.host, m.state, m.claim) for m in operation.moves]
        table(["Instance", "From", "To", "State", "Claim"], rows)
        say()
    for name, hosts in operation.aborted.items():
        say(f"Aborted: the move of {name} to {', '.join(hosts)}", "yellow")
    for name, size in operation.lost.items():
        say(f"Lost: the local disk of {name}, {amounts(size)}", "red")


def _data(move: Json, lost: Json) -> str:
    gone = lost.get(move["instance_id"], {})
    copied = {name: amount for name, amount in move["copies"].items() if name not in gone}
    parts = {"loses": gone, "copies": copied}
    return "; ".join(f"{verb} {amounts(size)}" for verb, size in parts.items() if size)


def _show_totals(plan: Json) -> None:
    totals = plan["totals"]
    parts = [
        counted(totals["moves"], "move"),
        f"{amounts(totals['copies']) or 'no data'} to copy",
        f"{counted(totals['blocked'], 'VM')} blocked",
    ]
    if plan["lost"]:
        parts.append(f"{counted(len(plan['lost']), 'local disk')} lost")
    say(f"In all: {', '.join(parts)}", "bold")


def _hosts(operation: Operation) -> str:
    hosts = operation.hosts
    if len(hosts) > _HOSTS_NAMED:
        return f"{hosts[0]} and {len(hosts) - 1:,} more"
    return ", ".join(hosts)


def _state(operation: Operation) -> str:
    return f"waits for {operation.waiting_for}" if operation.waiting_for else operation.state
