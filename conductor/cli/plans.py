"""Operations and their plans, for people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, islice

from conductor.cli.output import amounts, counted, say, table, warn
from scheduler_worker.contract import Operation
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.sizes import title

_HOSTS_NAMED = 3
_MOST_LINES = 20
_WHERE = {"staying": "on it", "leaving": "moving out", "arriving": "moving in or resizing"}


def show_steps(plan: Json, *, is_applied: bool) -> None:
    """A plan that is being applied is cut short, since it is made afresh as it goes."""
    lost = {each["instance_id"]: each["resources"] for each in plan["lost"]}
    rows = [
        (
            move["instance_id"],
            move["from"],
            move["to"],
            _data(move, lost),
            why * (not plan["hosts"]),
        )
        for step, why in zip(plan["steps"], plan["why"], strict=True)
        for move in step
    ]
    shown = rows[:_MOST_LINES] if is_applied else rows
    headings = ["Instance", "From", "Would go to", "Data", "Why"]
    is_filled = [any(column) for column in zip(*shown, strict=True)]
    table(list(compress(headings, is_filled)), [list(compress(row, is_filled)) for row in shown])
    if len(shown) < len(rows):
        say(f"and {len(rows) - len(shown):,} more, which --dry-run lists")
    if "load" in plan:
        _show_load(plan["load"], has_moves=bool(rows))
        if not (rows or plan["blocked"] or plan["warnings"]):
            say("No move is worth making", "green")
    for each in plan["cancelled"]:
        say(f"To be cancelled: the move of {each['instance_id']} to {each['to']}", "yellow")
    for each in plan["lost"]:
        size = amounts(each["resources"])
        say(f"Lost: the local disk of {each['instance_id']} on {each['host']}, {size}", "red")
    warn(plan["warnings"])
    if is_applied:
        _show_totals(plan)


def show_status(plan: Json, *, with_totals: bool) -> None:
    _show_blocked(plan["blocked"])
    if plan["skipped"]:
        say(f"Skipped: {some(plan['skipped'])}")
    hosts = plan["hosts"]
    if len(hosts) > _MOST_LINES:
        hosts = [host for host in hosts if not host["empty"]][:_MOST_LINES]
    for host in hosts:
        left = [f"{counted(len(host[k]), 'VM')} {word}" for k, word in _WHERE.items() if host[k]]
        if left:
            say(f"{host['host']} is not empty: {', '.join(left)}", "yellow")
        else:
            say(f"{host['host']} is empty", "green")
    if len(hosts) < len(plan["hosts"]):
        say(f"{sum(h['empty'] for h in plan['hosts']):,} of {len(plan['hosts']):,} hosts are empty")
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


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LINES
    return ", ".join(names[:_MOST_LINES]) + (f" and {more:,} more" if more > 0 else "")


def _show_blocked(blocked: Sequence[Json]) -> None:
    """VMs that are blocked in the same words share a line."""
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for each in blocked:
        alike[each["message"], *(r["text"] for r in each["remedies"])] += each["instance_ids"]
    for (message, *remedies), names in islice(alike.items(), _MOST_LINES):
        say(f"Blocked: {some(names)}: {message}", "red")
        for remedy in remedies:
            say(f"  Remedy: {remedy}", "cyan")
    if rest := sum(map(len, islice(alike.values(), _MOST_LINES, None))):
        say(f"Blocked: {counted(rest, 'more VM')}, which --json lists", "red")


def _show_load(load: Json, *, has_moves: bool) -> None:
    def figures(spread: Json) -> Iterator[tuple[str, str]]:
        yield "Hosts in use", f"{spread['hosts_in_use']:,} of {spread['hosts']:,}"
        for resource, used in spread["used"].items():
            span = f"{used['least']:.0f}% to {used['most']:.0f}%"
            yield f"{title(resource)} used", f"{span}, deviation {used['deviation']:.1f}"

    pairs = zip(figures(load["before"]), figures(load["after"]), strict=True)
    if has_moves:
        say()
        table(["", "Before", "After"], [(*before, after[1]) for before, after in pairs])
    else:
        table(["", "Now"], figures(load["before"]))
    if load["emptied"]:
        say(f"Would be empty: {some(load['emptied'])}")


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
