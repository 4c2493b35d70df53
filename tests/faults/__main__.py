"""The long run: `python -m tests.faults`. It exits with 1 if a promise was broken."""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tests.faults import harness
from tests.support.servers import RabbitServer

_FINDINGS_SHOWN = 20


def run(broker, **options):
    folder, started = Path(tempfile.mkdtemp(prefix="faults-")), time.monotonic()
    print(f"{broker}: running, with logs in {folder}", flush=True)
    with RabbitServer(folder / "rabbit") if broker == "rabbit" else nullcontext() as rabbit:
        report = harness.run(folder, rabbit, **options)
    print(f"  {report.requests:,} requests in {time.monotonic() - started:.0f} s")
    for title, counts in (("faults", report.faults), ("events", report.outcomes)):
        print(f"  {title}:", ", ".join(f"{n:,} {name}" for name, n in counts.most_common()))
    print(f"  findings of the checker, the audit and the logs: {len(report.findings)}", flush=True)
    for finding in report.findings[:_FINDINGS_SHOWN]:
        print(f"    {finding.kind}: {finding.detail}")
    if not report.findings:
        shutil.rmtree(folder)
    return not report.findings


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--broker", choices=["redis", "rabbit"], help="by default, each in turn")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--per-second", type=int, default=2000, help="the most requests to send")
    options = vars(parser.parse_args())
    brokers = [chosen] if (chosen := options.pop("broker")) else ["redis", "rabbit"]
    results = [run(broker, **options) for broker in brokers]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
