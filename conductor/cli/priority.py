"""The flags of priority, and what comes of them, for people."""

from typing import Annotated

import typer

from conductor.cli.output import amounts, counted, say
from scheduler_worker.contract.fields import Json

Priority = Annotated[int | None, typer.Option(help="Higher goes first, and may preempt lower.")]
Preemptible = Annotated[
    bool | None, typer.Option(help="Whether a higher priority may have it stopped.")
]
Reserve = Annotated[
    bool | None, typer.Option("--reserve", help="While it waits, keep room for it.")
]
Preempt = Annotated[
    bool | None, typer.Option("--preempt", help="If nothing fits, name VMs to stop, and wait.")
]

_PLACES_SHOWN = 10


def show_kept(found: Json, *, is_dry_run: bool = False) -> None:
    """What a waiting request keeps, or a dry run says that it would."""
    keeps, preempts = "Keeps", "Has preempted, and awaits the release of"
    if is_dry_run:
        keeps, preempts = "Would keep", "Would preempt"
    places = found.get("reserved", [])
    for each in places[:_PLACES_SHOWN]:
        room = f"room on {each['host']} for {each['instance_id']}"
        say(f"  {keeps} {room}: {amounts(each['resources'])}", "cyan")
    if more := places[_PLACES_SHOWN:]:
        say(f"  ... and for {counted(len(more), 'more VM')}", "cyan")
    if found.get("victims"):
        say(f"  {preempts} {', '.join(found['victims'])}", "cyan")
    if found.get("note"):
        say(f"  {found['note']}", "yellow")


def show_keeping_hosts(hosts: list[Json]) -> None:
    """Their usage alone would not explain why they take no more."""
    if names := [host["name"] for host in hosts if host.get("kept")]:
        which = ", ".join(names) if len(names) <= _PLACES_SHOWN else counted(len(names), "host")
        say(f"Room is kept for waiting requests on {which}: see `conductor pending`", "cyan")


def show_preemption(event: Json, request: Json) -> None:
    victims = ", ".join(f"{name} (priority {each})" for name, each in event["priorities"].items())
    say(f"Preempted {victims} on {event['host']}, with {event['grace_s']:g} s to stop", "yellow")
    size = f" with {amounts(request['resources'])}" if "resources" in request else ""
    what = f"{request.get('action', 'place')} {', '.join(request.get('instance_ids', ()))}{size}"
    project = f" of project {request['project']}" if "project" in request else ""
    say(f"  By the request {event['by']}{project}, at priority {request.get('priority', 0)}")
    say(f"  It asked to {what}, and no host could take that")
