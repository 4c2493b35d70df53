"""Outcomes and their reasons, for people."""

from collections.abc import Sequence

from conductor.cli.output import amounts, counted, say, table, warn
from scheduler_worker.contract.constraints import spell
from scheduler_worker.contract.events import EXPIRED, SELECTED, WAITING
from scheduler_worker.contract.fields import Json

_CHOICES_SHOWN = 10


def one_line(event: Json) -> str:
    if event["type"] == SELECTED:
        return ", ".join(f"{each['instance_id']} -> {each['host']}" for each in event["selections"])
    names = ", ".join(map(str, event["instance_ids"]))
    if event["type"] == EXPIRED:
        return f"{names} was not confirmed in time, and lost {event['host']}"
    return f"{names} {event['reason']}: {event['message']}"


def show(event: Json, choices: Sequence[Json] = (), *, tense: str = "Placed") -> None:
    if event["type"] == SELECTED:
        _selection(event, choices, tense)
    elif event["type"] == EXPIRED:
        say(one_line(event), "yellow")
    else:
        _refusal(event)
    warn(event["warnings"])


def show_explanation(explanation: Json) -> None:
    event, request = explanation["outcome"], explanation["request"] or {}
    asked = [f"request {event.get('request_id')}", f"project {event.get('project')}"]
    asked += [request["action"]] if "action" in request else []
    asked += [amounts(request["resources"])] if "resources" in request else []
    say(f"{event['time']}  {'; '.join(asked)}", "bold")
    show(event, explanation["choices"])


def _selection(event: Json, choices: Sequence[Json], tense: str) -> None:
    for position, each in enumerate(event["selections"]):
        pools = "".join(f", {resource} from {pool}" for resource, pool in each["pools"].items())
        say(f"{tense} {each['instance_id']} on {each['host']}{pools}", "green")
        if position < min(len(choices), _CHOICES_SHOWN):
            _choice(choices[position])


def _choice(choice: Json) -> None:
    if choice["constraints"]:
        rows = [(each["rule"], _values(each["values"])) for each in choice["constraints"]]
        table(["Constraint", "The host has"], rows, indent=2)
    weighers = list(choice["best"][0]["scores"])
    table(
        [f"Best of {choice['hosts_fitting']:,} that fit", *weighers],
        [
            (each["host"], *(f"{each['scores'][w]:.3f}" for w in weighers))
            for each in choice["best"]
        ],
        indent=2,
    )
    if choice.get("striped"):
        say("  Workers were racing, so this one preferred its own share of the equal hosts.")


def _refusal(event: Json) -> None:
    verb = "Waiting:" if event["type"] == WAITING else "Refused"
    again = "retryable" if event["retryable"] else "not retryable"
    names = ", ".join(map(str, event["instance_ids"]))
    say(f"{verb} {names}: {event['reason']} ({again})", "red")
    say(f"  {event['message']}")
    if event["rejected"]:
        rows = [(each["rule"], each["hosts"]) for each in event["rejected"]]
        table(["Stopped by", f"Of {counted(event['hosts_total'], 'host')}"], rows, indent=2)
        table(["Closest", "Rule", "Needed", "Available"], map(_near, event["closest"]), indent=2)
    for remedy in event["remedies"]:
        say(f"  Remedy: {remedy['text']}", "cyan")


def _near(near: Json) -> tuple[object, ...]:
    available = near.get("available")
    if "blocked_by" in near:
        available = f"blocked by {', '.join(near['blocked_by'])}"
    elif "has" in near:
        available = _values(near["has"])
    needed = near.get("needed")
    return near["host"], near["rule"], None if needed is None else spell(needed), available


def _values(values: Json) -> str:
    return ", ".join(f"no {k}" if v is None else f"{k} = {spell(v)}" for k, v in values.items())
