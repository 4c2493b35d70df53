"""The long run: `make test-faults`. It exits with 1 if a promise was broken."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.faults import harness
from tests.faults.deployments import DEPLOYMENTS
from tests.support.servers import use_port_lane

_FINDINGS_SHOWN = 20
_REQUESTS_PER_FAULT = 15
_AT_ONCE = 2
"""On two cores, more would starve each other past the run's short timeouts."""


def run(name, **options):
    use_port_lane(4 + list(DEPLOYMENTS).index(name))
    folder, started = Path(tempfile.mkdtemp(prefix="faults-")), time.monotonic()
    print(f"{name}: running, with logs in {folder}", flush=True)
    with DEPLOYMENTS[name](folder) as deployment:
        report = harness.run(folder, deployment, **options)
    print(f"{name}: {len(report.findings)} findings in {time.monotonic() - started:.0f} s")
    for finding in report.findings[:_FINDINGS_SHOWN]:
        print(f"  {finding.kind}: {finding.detail}")
    sys.stdout.flush()
    if not report.findings:
        shutil.rmtree(folder)
    return report


def print_table(title, columns):
    """`columns` has a Counter for each deployment."""
    total = sum(columns.values(), Counter())
    rows = [(kind, [c[kind] for c in (*columns.values(), total)]) for kind in sorted(total)]
    rows.append(("in all", [c.total() for c in (*columns.values(), total)]))
    print(f"\n{title:<42}", *(f"{name:>9}" for name in (*columns, "all")))
    for kind, counts in rows:
        print(f"  {kind:<40}", *(f"{count:>9,}" for count in counts))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--on", choices=DEPLOYMENTS, action="append", help="by default, each")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000, help="in all")
    parser.add_argument("--per-second", type=int, default=30, help="the most requests to send")
    options = parser.parse_args()
    names = options.on or list(DEPLOYMENTS)
    faults = -(-options.faults // len(names))
    load = {"requests": faults * _REQUESTS_PER_FAULT, "per_second": options.per_second}
    with ProcessPoolExecutor(_AT_ONCE) as pool:
        runs = {n: pool.submit(run, n, seed=options.seed, faults=faults, **load) for n in names}
    reports = {name: each.result() for name, each in runs.items()}
    for title, count in (
        ("Faults", lambda report: report.faults),
        ("Work", lambda report: report.work),
        ("Events", lambda report: report.outcomes),
        ("Findings", lambda report: Counter(each.kind for each in report.findings)),
    ):
        print_table(title, {name: count(report) for name, report in reports.items()})
    sys.exit(any(report.findings for report in reports.values()))


if __name__ == "__main__":
    main()
