"""The figures as the tables of docs/performance.md."""

from contextlib import suppress

from tests.benchmarks.hardware import MIXES
from tests.benchmarks.rig import BROKERS


def _share(f, ours, base):
    return f"{f[ours]:,.0f}/s", f"{f[base]:,.0f}/s", f"{f[ours] / f[base]:.0%}"


def _times(f, ours, base, unit, digits=0):
    shown = (f"{f[name]:,.{digits}f} {unit}" for name in (ours, base))
    return *shown, f"{f[ours] / f[base]:.1f}x"


def _per_decision(f):
    large, small = (1e6 / f[f"scale.{hosts}.per_s"] for hosts in (100_000, 10_000))
    return f"{large:.0f} µs", f"{small:.0f} µs", f"{large / small:.1f}x"


def _redis_cpu(f, broker):
    cost, rate = f[f"{broker}.10000.redis_us"], f[f"{broker}.10000.per_s"]
    return f"{cost:.0f} µs", "", f"{1e6 / cost:,.0f}/s: {1e6 / cost / rate:.1f} busy workers"


def _refused(f, strategy):
    first, second = (f[f"refused.{strategy}.{sequence}"] for sequence in ("c1", "c2"))
    return f"{first:.0f} and {second:.0f}", "", f"{first + second:.0f}"


def _alone(f, name, text):
    return text.format(f[name]), "", ""


def _replay(f):
    return (
        f"{f['replay.arrivals']:,.0f} arrivals, {f['replay.departures']:,.0f} departures, "
        f"{f['replay.seconds']:.0f} s",
        f"{f['replay.hosts']:,.0f} hosts",
        f"{f['replay.refused']:,.0f} refused, {f['replay.findings']:.0f} audit findings",
    )


def _evened_out(f):
    def shown(name):
        return f"{f[f'{name}.10']:.2f} and {f[f'{name}.50']:.2f}, in {f[f'{name}.cpu_s']:.2f} CPU s"

    if "hbal.cpu_s" not in f:
        return shown("balance"), "", ""
    return shown("balance"), shown("hbal"), f"1/{f['hbal.cpu_s'] / f['balance.cpu_s']:.0f} the time"


def _meanwhile(f):
    placed, busy, idle, slowest = (
        f[f"planning.large.{key}"] for key in ("placed", "busy_ms", "idle_ms", "slowest_ms")
    )
    return (
        f"{busy:.0f} ms",
        f"{idle:.0f} ms",
        f"{placed:,.0f} placed, the slowest in {slowest:.0f} ms",
    )


def _optimum(f, name):
    return f"{f[f'{name}.ours']:.0f}", f"{f[f'{name}.best']:.0f}", f"{f[f'{name}.gap']:.1%} off"


def _rows():
    """For each: the measure, and how to read its figures."""
    for key, broker in BROKERS.items():
        rates = f"{key}.mixed.per_s", f"{key}.10000.per_s"
        yield f"{broker}, the mix, against plain requests", _share, *rates
    rates = "impossible.per_s", "redis.10000.per_s"
    yield "5,000 impossible requests, against plain ones", _share, *rates
    rates = "http.placements.per_s", "http.noop.per_s"
    yield "`POST /v1/placements`, against a no-op route", _share, *rates
    yield "A decision end to end, 100,000 hosts against 10,000", _per_decision
    costs = "scale.100000.engine_us", "scale.10000.engine_us"
    yield "The engine's part of it", _times, *costs, "µs"
    yield "A worker at 100,000 hosts", _alone, "scale.100000.worker_mb", "{:.0f} MB"
    yield "The same, of 2 nodes and 128 threads", _alone, "hardware.worker_mb", "{:.0f} MB"
    for kind, what in zip(MIXES, ("NUMA or devices", "The same, `least-waste`"), strict=True):
        yield f"{what}, against plain requests", _alone, f"hardware.{kind}.share", "{:.0%}"
    rates = "heartbeats.beating.per_s", "heartbeats.silent.per_s"
    yield "With 10,000 heartbeats in 30 s, against none", _share, *rates
    rates = "waiting.5000.per_s", "waiting.0.per_s"
    yield "With 5,000 requests waiting, against none", _share, *rates
    yield "4 workers packing: claims that lose", _alone, "pack.4.lost", "{:.1%}"
    yield "Hosts that they use, against 1 worker", _hosts, "pack.4.hosts", "pack.1.hosts"
    for key, what in (("route", "lookup"), ("page", "page of the console")):
        yield f"The slowest {what}, among 100,000 VMs", _alone, f"lookups.{key}.later_s", "{:.2f} s"
        yield "The slowest on its first use", _alone, f"lookups.{key}.first_s", "{:.2f} s"
    yield "A new conductor's first reading of that fleet", _alone, "lookups.cold_s", "{:.2f} s"
    yield "Redis memory for a live allocation", _alone, "bytes.allocation", "{:,.0f} B"
    yield "For an event with its explanation", _alone, "bytes.decision", "{:,.0f} B"
    yield "For a request's outcome and its VM's history", _alone, "bytes.outcome", "{:,.0f} B"
    yield "Redis CPU for a placement, as ledger", _redis_cpu, "rabbitmq"
    yield "As ledger and broker", _redis_cpu, "redis"
    yield "Huawei's two sequences refused, `pack`", _refused, "pack"
    yield "The same, `spread`", _refused, "spread"
    yield "Azure: hosts for `pack`, against the bound", _hosts, "azure.fewest", "azure.bound"
    yield "Azure replayed through 2 workers", _replay
    yield "Deviations after 10 and 50 moves, against Ganeti's hbal", _evened_out
    for key, what in (("conductor_s", "A preview of 100 moves"), ("engine_s", "The planner alone")):
        costs = f"planning.large.{key}", f"planning.small.{key}"
        yield f"{what}, against a tenth of the fleet", _times, *costs, "CPU s", 2
    yield "A placement during that preview, against before it", _meanwhile
    yield "Room is found, of the cases that have any", _alone, "room.found", "{:.0%}"
    yield "Moves to make that room, against the optimum", _optimum, "room"
    yield "Hosts emptied, against the optimum", _optimum, "emptied"


def _hosts(f, ours, base):
    return f"{f[ours]:,.0f} hosts", f"{f[base]:,.0f} hosts", f"{f[ours] / f[base]:.1%}"


def table(figures):
    """Markdown, leaving out the rows whose measures were not run."""
    lines = ["| Measure | Ours | Baseline | Result |", "|---|---|---|---|"]
    for measure, read, *names in _rows():
        with suppress(KeyError):
            lines.append(f"| {' | '.join((measure, *read(figures, *names)))} |")
    return "\n".join(lines)
