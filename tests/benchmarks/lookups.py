"""How long each lookup and each page of the console takes on a large cell.

`python -m tests.benchmarks lookups` runs it at full size, and `python -m tests.benchmarks.lookups
HOSTS` at any. A page is timed from the following of its link until the browser has drawn it.
"""

import statistics
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from conductor.console.rendering import address
from tests.benchmarks import large_cell
from tests.benchmarks.large_cell import vm_id
from tests.benchmarks.rig import Rig
from tests.benchmarks.workload import host_name
from tests.console.browsing import PROGRAM, WIDE, browser, visit

REPEATS = 3
PATHS = {
    "a project's VMs": "/v1/instances?project=p7",
    "a group's VMs": "/v1/instances?project=p7&group=g7",
    "moving VMs": "/v1/instances?state=moving",
    "a host's VMs": f"/v1/instances?host={host_name(7)}",
    "the latest failures": "/v1/failures",
    "a project's failures": "/v1/failures?project=p7&limit=100",
    "failures for a reason that none has": "/v1/failures?reason=group_rule",
    "a failure, explained": "/v1/explanations/failed-1",
    "use by project": "/v1/usage?sort=vcpu",
    "use by rack": "/v1/usage?by=rack&sort=fullest",
    "1,000 groups": "/v1/groups",
    "one group": "/v1/groups?name=g7",
    "broken groups": "/v1/groups?broken=true",
    "the 1,000 fullest hosts": "/v1/hosts?sort=fullest",
    "cordoned hosts": "/v1/hosts?state=cordoned",
    "the log, with an entry for each host merged": "/v1/changes?merge=true",
}
PAGES = [
    *("overview", "map", "map?by=host", "hosts", "hosts?state=cordoned", "pools", "projects"),
    *("groups", "groups?broken=true", "waiting", "failures", "failures?reason=group_rule"),
    *("operations", "rules", "search?q=g7", "search?q=00099999", "search?q=nothing"),
    address("host", name=host_name(7)),
    address("pool", name="pool-7"),
    address("vm", name=vm_id(7)),
    address("request", name="failed-1"),
    address("project", name="p7"),
    address("vms", project="p7"),
    address("group", project="p7", name="g7"),
    address("operation", name="rack"),
    address("plan", name="rack"),
]
DRAWN = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def lookups(rig, hosts=10_000):
    """The slowest of each kind. The times of every one go to standard error."""
    with large_cell.loaded(rig.folder / "lookups", hosts) as (cell, redis):
        watch = Stopwatch(cell, redis)
        print(f"{'In ms':<48}", *(f"{each:>9}" for each in watch.COLUMNS), file=sys.stderr)
        # Whatever needs the fleet first has the conductor read it, once in its life.
        found = {"lookups.cold_s": watch.time("the fleet, read once", cell.metrics)[0]}

        def ask(path):
            cell.http.get(path).raise_for_status()

        times = [watch.time(title, partial(ask, path)) for title, path in PATHS.items()]
        found |= slowest("route", times)
        if PROGRAM:
            found |= slowest("page", pages(cell, watch))
        else:
            print("Skipping the console, which needs Chromium or Chrome on PATH", file=sys.stderr)
        return found


def slowest(kind, times):
    first, later = map(max, zip(*times, strict=True))
    return {f"lookups.{kind}.first_s": first, f"lookups.{kind}.later_s": later}


def pages(cell, watch):
    def draw(page):
        visit(tab, page)
        tab.evaluate(DRAWN)
        assert tab.locator("#trouble").is_hidden(), tab.locator("#trouble").inner_text()

    with browser() as chromium:
        tab = chromium.new_page(viewport=WIDE)
        tab.goto(f"{cell.url}/#rules")
        tab.locator("#page h1").wait_for()
        for page in PAGES:
            yield watch.time(f"#{page}", partial(draw, page), before=partial(draw, "rules"))


class Stopwatch:
    COLUMNS = ("first", "later", "conductor", "Redis", "held")
    """The first time; of the next, the medians of time and of CPU time; Redis's longest call."""

    def __init__(self, cell, redis):
        self._conductor, self._redis = psutil.Process(cell.conductors[0].process.pid), redis
        redis.config_set("slowlog-log-slower-than", 1000)

    def time(self, title, work, before=lambda: None):
        """Prints a line, and returns the first two columns in seconds."""

        def once():
            before()
            started = self._clocks()
            work()
            return [end - start for start, end in zip(started, self._clocks(), strict=True)]

        self._redis.slowlog_reset()
        first, *rest = (once() for _ in range(1 + REPEATS))
        held = max((each["duration"] for each in self._redis.slowlog_get(128)), default=0) / 1e6
        line = first[0], *map(statistics.median, zip(*rest, strict=True)), held
        print(f"{title:<48}", *(f"{1000 * each:9.0f}" for each in line), file=sys.stderr)
        return line[:2]

    def _clocks(self):
        redis = self._redis.info("cpu")
        return (
            time.perf_counter(),
            sum(self._conductor.cpu_times()[:2]),
            redis["used_cpu_user"] + redis["used_cpu_sys"],
        )


if __name__ == "__main__":
    with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        lookups(rig, *map(int, sys.argv[1:]))
