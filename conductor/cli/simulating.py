"""`conductor simulate`."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli import plotting
from conductor.cli.output import progress, records, say, table, warn
from conductor.files.report import BadInput, some
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.runtime.settings import load_settings

_VERSUS = "A second run, to compare"
_WARNINGS_SHOWN = 10


def simulate(
    fleet: Annotated[
        list[Path], typer.Option(help="An export, or any file that `import` reads. Repeat it.")
    ],
    requests: Annotated[
        Path,
        typer.Option(
            help='Requests in order, and departures: {"action": "release", "instance_ids": [...]}.'
        ),
    ],
    strategy: Annotated[Strategy | None, typer.Option(help="In place of the policy's.")] = None,
    versus_add: Annotated[
        list[Path] | None,
        typer.Option(help="With these hosts, rules or policy too.", rich_help_panel=_VERSUS),
    ] = None,
    versus_fleet: Annotated[
        list[Path] | None, typer.Option(help="On this fleet instead.", rich_help_panel=_VERSUS)
    ] = None,
    versus_strategy: Annotated[
        Strategy | None, typer.Option(help="With this strategy.", rich_help_panel=_VERSUS)
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw use and refusals in this .png, .svg or .pdf file.")
    ] = None,
    linked_clone_gb: o.LinkedClone = None,
    as_json: o.AsJson = False,
) -> None:
    """Place requests one after another on a copy of a fleet, with no server."""
    from conductor.clouds import read_fleet
    from conductor.clouds.steps import read_steps
    from conductor.files.import_data import ImportData
    from conductor.service import simulating
    from conductor.service.importing import world_of
    from scheduler_worker.engine.state.world import World
    from scheduler_worker.ledger.policy import policy_of

    warnings: list[str] = []

    def read(paths: list[Path]) -> ImportData:
        data, found = read_fleet(paths, linked_clone_gb=linked_clone_gb)
        warnings.extend(found)
        return data

    def world(data: ImportData, strategy: Strategy | None) -> World:
        try:
            made, found = world_of(data, policy_of(load_settings()), round(time.time() * 1000))
        except InvalidRequestError as error:
            raise BadInput(str(error)) from None
        if not made.fleet.hosts:
            raise BadInput("The fleet has no host")
        warnings.extend(found)
        made.policy = replace(made.policy, strategy=strategy or made.policy.strategy)
        return made

    if plot:
        plotting.check(plot)
    data = read(fleet)
    worlds = {"Base": world(data, strategy)}
    if versus_add or versus_fleet or versus_strategy:
        other = read(versus_fleet) if versus_fleet else data
        other = simulating.with_additions(other, read(versus_add or []))
        worlds["Versus"] = world(other, versus_strategy or strategy)
    steps, found = read_steps(requests, linked_clone_gb=linked_clone_gb)
    warn(dict.fromkeys(warnings + found))

    with progress("Simulating", len(steps) * len(worlds)) as advance:
        runs = {name: simulating.run(steps, each, advance) for name, each in worlds.items()}
    if as_json:
        records({"run": name.lower(), **run} for name, run in runs.items())
    else:
        _show(runs)
    if plot:
        plotting.draw(runs, plot)


def _show(runs: dict[str, Json]) -> None:
    table(["", *runs], _rows(list(runs.values())))
    for name, run in runs.items():
        prefix = f"{name}: " if len(runs) > 1 else ""
        firsts = {each["reason"]: each for each in reversed(run["refusals"])}
        if firsts:
            say()
        for each in sorted(firsts.values(), key=lambda each: each["step"]):
            which = f"step {each['step']:,}, {some(each['instance_ids'])}"
            say(f"{prefix}First {each['reason']}, at {which}: {each['message']}")
        warn(prefix + text for text in run["warnings"][:_WARNINGS_SHOWN])
        if len(run["warnings"]) > _WARNINGS_SHOWN:
            warn([f"{prefix}--json has all {len(run['warnings']):,} warnings"])


def _rows(runs: Sequence[Json]) -> Iterator[list[str]]:
    def row(title: str, cell: Callable[[Json], object]) -> list[str]:
        cells = map(cell, runs)
        return [title, *(f"{each:,}" if isinstance(each, int) else str(each) for each in cells)]

    def shares(when: str, used: Callable[[Json], Json | None]) -> Iterator[list[str]]:
        for name in dict.fromkeys(name for run in runs for name in run["capacity"]):
            yield [f"{name} {when}", *(_share(used(run), run["capacity"], name) for run in runs)]

    yield row("Hosts", lambda run: run["hosts"])
    yield row("Strategy", lambda run: run["strategy"])
    yield row("Requests placed", lambda run: run["placed"])
    yield row("Requests refused", lambda run: run["refused"])
    for reason in dict.fromkeys(reason for run in runs for reason in run["reasons"]):
        yield [f"  {reason}", *(f"{run['reasons'].get(reason, 0):,}" for run in runs)]
    if any(run["released"] for run in runs):
        yield row("VMs released", lambda run: run["released"])
    yield row("Room runs out", lambda run: _step(run["out_of_room"]))
    if any(run["out_of_room"] for run in runs):
        yield from shares(
            "used then", lambda run: run["out_of_room"] and run["out_of_room"]["used"]
        )
    if any(run["peak"] != run["end"]["used"] for run in runs):
        yield from shares("used at most", lambda run: run["peak"])
    yield from shares("used at the end", lambda run: run["end"]["used"])
    yield row("Hosts in use at the end", lambda run: run["end"]["hosts_in_use"])


def _step(point: Json | None) -> str:
    return f"step {point['step']:,}" if point else "never"


def _share(used: Json | None, capacity: Json, resource: str) -> str:
    return f"{used[resource] / capacity[resource]:.1%}" if used and resource in capacity else "-"
