"""Compares our verdicts on hardware with Nova's: `python -m tests.oracle.numa`."""

from pathlib import Path
from typing import Annotated

import typer

from tests.oracle.numa.comparison import compare

MOST_SHOWN = 5


def main(
    nova_python: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="A Python with Nova.")
    ],
    cases: Annotated[int, typer.Option(min=1)] = 1000,
    seed: int = 1,
):
    """Exits with 1 on any difference that is not intended."""
    tally, faults = compare(nova_python, cases, seed)
    for verdict, count in tally.most_common():
        print(f"{count:7,} {verdict}")
    print(*faults[:MOST_SHOWN], f"{len(faults)} unintended differences in {cases:,}", sep="\n")
    raise typer.Exit(bool(faults))


if __name__ == "__main__":
    typer.run(main)
