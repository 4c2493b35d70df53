"""Hands each entry of the input to the translator that knows its format."""

from collections.abc import Callable, Sequence
from pathlib import Path

from conductor.bundle import Bundle
from conductor.importers import files, native
from conductor.importers.fleet import Fleet
from conductor.importers.report import BadInput, Report
from scheduler_worker.contract import Request, Spec


def read_fleet(
    paths: Sequence[Path],
    *,
    linked_clone_gb: float | None = None,
    placement_url: str | None = None,
    cloud: str | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> tuple[Bundle, list[str]]:
    report, fleet = Report(), Fleet()
    for path in paths:
        for entry in files.entries(path, report, on_progress or (lambda _: None)):
            with report.at(entry.place) as warn:
                native.add(entry, fleet, warn)
    return fleet.bundle, report.finish()


def read_requests(
    path: Path, *, linked_clone_gb: float | None = None
) -> tuple[list[Request], list[str]]:
    report, requests = Report(), []
    for entry in files.entries(path, report):
        with report.at(entry.place):
            requests.append(Request.model_validate(entry.data))
    return requests, report.finish()


def read_flavor(path: Path, name: str) -> tuple[Spec, list[str]]:
    raise BadInput(f"{path}: has no flavor {name}")
