"""Outcomes and their reasons, for people."""

from collections.abc import Sequence

from conductor.cli import hardware
from conductor.cli.output import amounts, counted, say, table, warn
from conductor.cli.priority import show_preemption
from scheduler_worker.contract.constraints import spell
from scheduler_worker.contract.events import (
    EXPIRED,
    PREEMPTED,
    PREEMPTION,
    REPAIRED,
    REQUEST,
    SELECTED,
    WAITING,
)
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.sizes import in_one_unit

_CHOICES_SHOWN = 10
_EXCLUDED_SHOWN = 10


def one_line(event: Json) -> str:
    if event["type"] == SELECTED:
        return ", ".join(f"{each['instance_id']} -> {each['host']}" for each in event["selections"])
    names = ", ".join(map(str, event["instance_ids"]))
    if event["type"] == EXPIRED:
        return f"{names} was not confirmed in time, and lost {event['host']}"
    if event["type"] == PREEMPTED:
        within = f"within {event['grace_s']:g} s"
        return f"Stop {names} on {event['host']} {within}, for the request {event['by']}"
    if event["type"] == REPAIRED:
        hosts = ", ".join(dict.fromkeys(each["host"] for each in event["released"]))
        return f"An audit released {names}, which {hosts} did not report"
    return f"{names} {event['reason']}: {event['message']}"


def show(event: Json, choices: Sequence[Json] = (), *, verb: str = "Placed") -> None:
    if event["type"] == SELECTED:
        _selection(event, choices, verb)
    elif event["type"] in (EXPIRED, PREEMPTED, REPAIRED):
        say(one_line(event), "yellow")
    else:
        _refusal(event)
    warn(event["warnings"])


def show_explanation(explanation: Json) -> None:
    event, request = explanation["outcome"], explanation["request"] or {}
    say(f"{event['time']}  {event.get('request_id') or ''}".rstrip(), "bold")
    if event["type"] == PREEMPTED:
        return show_preemption(event, request)
    if request:
        size = f" with {amounts(request['resources'])}" if "resources" in request else ""
        what = f"{request.get('action', 'place')} {', '.join(map(str, event['instance_ids']))}"
        cause = event.get("cause", REQUEST)
        who = (
            f"Project {event['project']}"
            if cause in (REQUEST, PREEMPTION)
            else f"An operator's {cause}"
        )
        say(f"{who} asked to {what}{size}")
        if cause == PREEMPTION:
            say("  Other VMs were preempted for it")
    if note := request.get("note"):
        say(f"  Why: {note}")
    for reason, hosts in request.get("exclude", {}).items():
        more = f" and {len(hosts) - _EXCLUDED_SHOWN:,} more" if hosts[_EXCLUDED_SHOWN:] else ""
        say(f"  Excluded, {reason}: {', '.join(hosts[:_EXCLUDED_SHOWN])}{more}", "yellow")
    show(event, explanation["choices"], verb=verb_for(request.get("action")))
    for each in event.get("selections", ()):
        if state := explanation.get("claims", {}).get(each["instance_id"]):
            ending = "is under way" if state == "moving" else f"was {state}"
            say(f"The {request['action']} of {each['instance_id']} to {each['host']} {ending}")
    return None


def verb_for(action: str | None) -> str:
    """A move or a resize only claims a host: the upstream service does the rest."""
    return "Claimed room for" if action in ("move", "resize") else "Placed"


def verdict(failure: Json) -> str:
    return f"{failure['reason']} ({'retryable' if failure['retryable'] else 'not retryable'})"


def _selection(event: Json, choices: Sequence[Json], verb: str) -> None:
    for position, each in enumerate(event["selections"]):
        pools = "".join(f", {resource} from {pool}" for resource, pool in each["pools"].items())
        say(f"{verb} {each['instance_id']} on {each['host']}{pools}", "green")
        for line in hardware.held(each):
            say(f"  {line}")
        if each.get("copies"):
            say(f"  Its data does not stay where it is: {amounts(each['copies'])}", "yellow")
        if position < min(len(choices), _CHOICES_SHOWN):
            _choice(choices[position])
            if position + 1 < len(choices):
                say()


def _choice(choice: Json) -> None:
    if choice["constraints"]:
        rows = [(each["rule"], _values(each["values"])) for each in choice["constraints"]]
        _section(["Constraint", "The host has"], rows)
    if "rules" in choice:
        say(f"  Under the site's {', '.join(choice['rules'])}")
    fitting, weighers = choice["hosts_fitting"], list(choice["best"][0]["scores"])
    _section(
        [f"Best of {fitting:,} that fit" if fitting > 1 else "The one that fits", *weighers],
        [
            (each["host"], *(f"{each['scores'][w]:.3f}" for w in weighers))
            for each in choice["best"]
        ],
    )
    if "spared" in choice:
        say(f"  {choice['spared']['text']}.")
    if choice.get("striped"):
        say("  Workers were racing, so this one preferred its own share of the equal hosts.")


def _refusal(event: Json) -> None:
    verb = "Waiting to place" if event["type"] == WAITING else "Refused"
    names = ", ".join(map(str, event["instance_ids"]))
    say(f"{verb} {names}: {verdict(event)}", "red")
    say(f"  {event['message']}")
    rows = [(_step(each), each["hosts"]) for each in event.get("funnel") or event["rejected"]]
    _section(["Stopped by", f"Of {counted(event['hosts_total'], 'host')}"], rows)
    _section(["Closest", "Stopped by", "Detail"], [_near(each) for each in event["closest"]])
    if event["remedies"]:
        say()
    show_remedies(event)


def show_remedies(event: Json) -> None:
    for remedy in event["remedies"]:
        say(f"  Remedy: {remedy['text']}", "cyan")
        moves = [(m["instance_id"], m["from"], m["to"]) for m in remedy["change"].get("moves", ())]
        table(["Instance", "From", "To"], moves, indent=4)
        if moves:
            say("    `conductor place --make-room` carries that out, and keeps the room")


def _step(step: Json) -> str:
    return f"{step['rule']}{' (host too small)' if step.get('stage') == 'size' else ''}"


def _section(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        table(headings, rows, indent=2)


def _near(near: Json) -> tuple[object, ...]:
    detail = ""
    if "blocked_by" in near:
        detail = f"blocked by {', '.join(near['blocked_by'])}"
    elif "has" in near:
        detail = f"has {_values(near['has'])}"
    elif "available" in near:
        (needs, has), unit = in_one_unit(
            near["rule"].partition(" ")[0], near["needed"], near["available"]
        )
        detail = f"needs {needs}{unit}, has {has}{unit}"
    return near["host"], near["rule"], detail


def _values(values: Json) -> str:
    return ", ".join(f"no {k}" if v is None else f"{k} = {spell(v)}" for k, v in values.items())
