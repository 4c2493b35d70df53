"""Measures the scheduler beside its baselines, in one run: `python -m tests.benchmarks`."""

import argparse
import json
import shutil
import statistics
import sys
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import hardware, lookups, report, speed, traces
from tests.benchmarks.moves import measures as moves
from tests.benchmarks.rig import Rig

TIMED = {
    each.__name__: each
    for each in (
        speed.throughput,
        speed.scale,
        speed.accepting,
        speed.heartbeats,
        speed.waiting,
        speed.contention,
        speed.memory,
    )
}
ONCE = {
    each.__name__: each
    for each in (
        hardware.hardware,
        hardware.hardware_memory,
        lookups.lookups,
        moves.balance,
        moves.hbal,
        moves.planning,
        moves.optimum,
    )
}
"""These take long to set up and make their own repeats, or count CPU time and need none."""
ON_TRACES = {each.__name__: each for each in (traces.quality, traces.fewest_hosts, traces.replay)}


def main():
    known = [*TIMED, *ONCE, *ON_TRACES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"some of: {', '.join(known)}")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is their median")
    parser.add_argument("--hosts", type=int, default=10_000, help="in `planning`; 1,000 or more")
    args = parser.parse_args()
    if unknown := set(args.measures) - set(known):
        parser.error(f"unknown measure {min(unknown)}; known: {', '.join(known)}")
    chosen = args.measures or known

    timed = [TIMED[name] for name in chosen if name in TIMED]
    sized = ONCE | {"planning": partial(moves.planning, hosts=args.hosts)}
    once = [sized[name] for name in chosen if name in ONCE]
    if moves.hbal in once and not shutil.which("hbal"):
        print("Skipping hbal, which is in Debian's ganeti-htools", file=sys.stderr)
        once.remove(moves.hbal)
    on_traces = [ON_TRACES[name] for name in chosen if name in ON_TRACES]
    if on_traces and not traces.AZURE.is_dir():
        print(
            f"Skipping the public traces, which are not in {traces.AZURE.parent}", file=sys.stderr
        )
        on_traces = []

    samples = defaultdict(list)
    with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        # Round by round, so that a slow minute falls on ours and the baseline alike.
        for measure in timed * args.repeats + once + on_traces:
            found = measure(rig)
            print(json.dumps({k: round(v, 3) for k, v in found.items()}), file=sys.stderr)
            for name, value in found.items():
                samples[name].append(value)
    figures = {name: statistics.median(values) for name, values in samples.items()}
    print(report.table(figures))


main()
