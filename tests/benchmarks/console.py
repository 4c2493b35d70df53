"""How long the console's pages take on a large cell: `python -m tests.benchmarks.console`.

The cell is that of `lookups`, with a rack being drained, 100 pools and 1,000 queued requests. Each
page is timed from the following of its link until the browser has drawn it. It exits with 1 if one
took over a second.
"""

import statistics
import sys
import time

import psutil
import structlog

from conductor.console.rendering import address
from tests.benchmarks import lookups
from tests.benchmarks.lookups import REPEATS, vm_id
from tests.benchmarks.workload import host_name
from tests.console.browsing import WIDE, browser, visit
from tests.support.shorthand import request

PAGES = [
    *("overview", "map", "map?by=host", "hosts", "hosts?state=cordoned", "pools", "projects"),
    *("groups", "groups?broken=true", "waiting", "failures", "failures?reason=group_rule"),
    *("operations", "rules", "search?q=g7", "search?q=00099999", "search?q=nothing"),
    address("host", name=host_name(7)),
    address("pool", name="pool-7"),
    address("vm", name=vm_id(7)),
    address("request", name=f"failed-{lookups.FAILURES - 1}"),
    address("project", name="p7"),
    address("vms", project="p7"),
    address("group", project="p7", name="g7"),
    address("operation", name="rack"),
    address("plan", name="rack"),
]
DRAWN = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def busy(cell):
    for number in range(100):
        cell.client.put_pool({"name": f"pool-{number}", "inventory": {"disk_gb": 10**6}})
    requests = [request(f"queued-{number}") for number in range(1000)]
    cell.client.call("POST", "placement-batches", body={"requests": requests})
    rack = [host_name(number) for number in range(40)]
    cell.client.start_operation({"operation_id": "rack", "kind": "drain", "hosts": rack})


def measure(tab, page, conductor):
    """Seconds: the first visit; the median of the next; and of those, the conductor's CPU."""

    def once():
        visit(tab, "rules")
        started, before = time.perf_counter(), sum(conductor.cpu_times()[:2])
        visit(tab, page)
        tab.evaluate(DRAWN)
        took = time.perf_counter() - started, sum(conductor.cpu_times()[:2]) - before
        assert tab.locator("#trouble").is_hidden(), tab.locator("#trouble").inner_text()
        return took

    first, _ = once()
    return first, *map(statistics.median, zip(*(once() for _ in range(REPEATS)), strict=True))


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with lookups.loaded() as (cell, _), browser() as chromium:
        busy(cell)
        conductor = psutil.Process(cell.conductors[0].process.pid)
        tab = chromium.new_page(viewport=WIDE)
        tab.goto(f"{cell.url}/#rules")
        tab.locator("#page h1").wait_for()
        print(f"{'In ms':<50}{'first':>8}{'later':>8}{'CPU':>8}")
        slowest = 0
        for page in PAGES:
            times = measure(tab, page, conductor)
            print(f"{page:<50}", *(f"{1000 * each:7.0f}" for each in times), flush=True)
            slowest = max(slowest, times[1])
    sys.exit(slowest > 1)


if __name__ == "__main__":
    main()
