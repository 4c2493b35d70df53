"""The arrivals and departures of a simulation, from a file."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from conductor.clouds.reading import requests_of
from conductor.files import loading
from conductor.files.report import BadInput, Report
from scheduler_worker.contract.fields import Name, Record
from scheduler_worker.contract.requests import Action
from scheduler_worker.engine.analysis.simulation import Departure, Step

MOST_BYTES = 64 << 20
"""The steps are held in memory, where they take about twenty times as much."""
_ACTIONS = (*get_args(Action), "release")


class _Release(Record):
    action: Literal["release"]
    instance_ids: list[Name] = Field(min_length=1)
    request_id: Name | None = None


def read_steps(path: Path, *, linked_clone_gb: float | None = None) -> tuple[list[Step], list[str]]:
    """The steps in order, and any warnings."""
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise BadInput(f"{path}: a simulation takes at most {MOST_BYTES >> 20} MiB of requests")
    report, steps = Report(), list[Step]()
    for entry in loading.entries(path, report):
        with report.at(entry.place) as warn:
            action = entry.data.get("action", "place") if isinstance(entry.data, dict) else "place"
            if action not in _ACTIONS:
                raise ValueError(f"action: takes one of {', '.join(_ACTIONS)}")
            if action == "release":
                steps.append(Departure(_Release.model_validate(entry.data).instance_ids))
            else:
                steps += requests_of(entry, linked_clone_gb, warn)
    warnings = report.finish()
    if not steps:
        raise BadInput(f"{path}: holds no request")
    return steps, warnings
