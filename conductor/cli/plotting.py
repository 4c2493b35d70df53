"""Simulated runs as a picture: refusals, and the use of each resource, step by step."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from conductor.cli.output import UsageError, fail
from scheduler_worker.contract.fields import Json

_FORMATS = (".png", ".svg", ".pdf")
_MOST_RESOURCES = 6


def check(path: Path) -> None:
    """Before the runs, which may be long."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"--plot takes a name that ends in {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise UsageError(f"--plot: there is no folder {path.parent}")
    if not find_spec("matplotlib"):
        raise UsageError("--plot needs matplotlib: install vm-scheduler[plot]")


def draw(runs: Mapping[str, Json], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    fullest = sorted(
        (
            (run["peak"][name] / most, name)
            for run in runs.values()
            for name, most in run["capacity"].items()
        ),
        reverse=True,
    )
    resources = list(dict.fromkeys(name for _, name in fullest))[:_MOST_RESOURCES]
    figure = Figure(figsize=(8, 1 + 1.8 * (1 + len(resources))), layout="constrained")
    refused, *uses = panels = figure.subplots(1 + len(resources), sharex=True, squeeze=False)[:, 0]
    for (name, run), colour, style in zip(runs.items(), ("C0", "C1"), ("-", "--"), strict=False):
        points, steps = run["points"], [each["step"] for each in run["points"]]
        label = f"{name}: {run['hosts']:,} hosts, {run['strategy']}"
        refused.plot(steps, [each["refused"] for each in points], colour + style, label=label)
        for panel, resource in zip(uses, resources, strict=True):
            if most := run["capacity"].get(resource):
                panel.plot(steps, [p["used"][resource] / most for p in points], colour + style)
        if full := run["out_of_room"]:
            label = f"room runs out at step {full['step']:,}"
            for panel in panels:
                panel.axvline(full["step"], color=colour, linestyle=":", label=label)
    refused.set_ylabel("Requests refused")
    refused.set_ylim(0, max(1, refused.get_ylim()[1]))
    refused.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    refused.legend(loc="upper left")
    for panel, resource in zip(uses, resources, strict=True):
        panel.set_ylabel(f"{resource} used", parse_math=False)
        panel.set_ylim(0, max(1.03, panel.get_ylim()[1]))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in panels:
        panel.grid(alpha=0.3)
    panels[-1].set_xlabel("Step")
    panels[-1].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    try:
        figure.savefig(path)
    except OSError as error:
        fail(f"{path} cannot be written: {error.strerror}", 1)
