"""Compares the hosts that fit with those that the real Nova and Placement pass."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from conductor.cli.output import progress
from tests.oracle import clouds, ours
from tests.oracle.differences import DIFFERENCES

REQUESTS_PER_CLOUD = 50
MOST_SHOWN = 5
SCRIPT = Path(__file__).with_name("ask_nova.py")


def ask_nova(python, documents):
    """For each cloud, Nova's result for each request."""
    text = "\n".join(map(json.dumps, documents))
    run = subprocess.run([python, "-B", SCRIPT], input=text, capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(f"Nova did not run with {python}:\n{run.stderr[-1000:]}")
    return [json.loads(line)["results"] for line in run.stdout.splitlines()]


def compare(cloud, results, tally):
    """Yields each disagreement, and counts Nova's verdicts by what decided them."""
    for request, theirs, rules in zip(
        cloud["requests"], results, ours.verdicts(cloud), strict=True
    ):
        if "error" in theirs:
            yield f"Nova raised {theirs['error']}\n  {request}"
            continue
        for host in cloud["hosts"]:
            nova, rule = theirs["rejected"].get(host["name"]), rules[host["name"]]
            tally[f"refused by {nova}" if nova else "passed"] += 1
            if bool(nova) != bool(rule):
                yield f"Nova: {nova or 'fits'}; ours: {rule or 'fits'}\n  {request}\n  {host}"


def check_difference(difference, theirs):
    """Yields a complaint unless the two differ just as stated."""
    nova = "error" if "error" in theirs else "fits" if theirs["passed"] else "refuses"
    we = ours.verdict_on_one_host(difference.cloud)
    print(f"  {difference.name:32} Nova: {nova:8} ours: {we}")
    if (nova, we) != (difference.nova, difference.ours):
        yield f"{difference.name}: expected Nova: {difference.nova}; ours: {difference.ours}"


def main(
    nova_python: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="A Python with Nova and Placement.")
    ],
    fleets: Annotated[int, typer.Option(min=1)] = 20,
    seed: int = 1,
):
    """Exits with 1 on any difference that is not intended."""
    rng = Random(seed)
    random = [clouds.cloud(rng, REQUESTS_PER_CLOUD) for _ in range(fleets)]
    with progress("Asking Nova"):
        answers = ask_nova(nova_python, random + [each.cloud for each in DIFFERENCES])

    faults, tally = [], Counter()
    for cloud, results in zip(random, answers[:fleets], strict=True):
        faults += compare(cloud, results, tally)
    print(
        f"{fleets * REQUESTS_PER_CLOUD:,} requests on {fleets} fleets, {tally.total():,} verdicts:"
    )
    for verdict, count in tally.most_common():
        print(f"  {count:7,} {verdict}")
    print("Intended differences:")
    for difference, [result] in zip(DIFFERENCES, answers[fleets:], strict=True):
        faults += check_difference(difference, result)
    print(*faults[:MOST_SHOWN], f"{len(faults)} unintended differences", sep="\n")
    raise typer.Exit(bool(faults))


if __name__ == "__main__":
    typer.run(main)
