"""The figures as the table and the plot of docs/performance.md."""

from contextlib import suppress

from matplotlib.figure import Figure

BROKERS = {"redis": "Redis", "rabbitmq": "RabbitMQ"}


def _share(f, ours, base):
    return f"{f[ours]:,.0f}/s", f"{f[base]:,.0f}/s", f"{f[ours] / f[base]:.0%}"


def _times(f, ours, base, unit, digits=0):
    shown = (f"{f[name]:,.{digits}f} {unit}" for name in (ours, base))
    return *shown, f"{f[ours] / f[base]:.1f}x"


def _nova(f, ours, base):
    return f"{f[ours]:,.0f}/s", f"{f[base]:.2f}/s", f"{f[ours] / f[base]:,.0f}x"


def _per_decision(f):
    large, small = (1e6 / f[f"redis.{hosts}.per_s"] for hosts in (100_000, 10_000))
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


def _rows():
    """For each: the measure, its target, and how to read its figures."""
    for key, broker in BROKERS.items():
        noop = f"{key}.noop.per_s"
        for hosts, target in ((1000, "25%"), (10_000, "50%")):
            measure = f"{broker}, {hosts:,} hosts, against the no-op worker"
            yield measure, f"≥ {target}", _share, f"{key}.{hosts}.per_s", noop
    for key, broker in BROKERS.items():
        for hosts, target in ((1000, "250x"), (10_000, "4,000x")):
            rates = f"{key}.{hosts}.per_s", f"nova.{hosts}.per_s"
            yield f"{broker}, {hosts:,} hosts, against Nova", f"≥ {target}", _nova, *rates
    for key, broker in BROKERS.items():
        rates = f"{key}.mixed.per_s", f"{key}.10000.per_s"
        yield f"{broker}, the mix, against plain requests", "≥ 60%", _share, *rates
    rates = "impossible.per_s", "redis.10000.per_s"
    yield "5,000 impossible requests, against plain ones", "≥ 50%", _share, *rates
    rates = "http.placements.per_s", "http.noop.per_s"
    yield "`POST /v1/placements`, against a no-op route", "≥ 30%", _share, *rates
    for key, broker in BROKERS.items():
        trips = f"{key}.ours.trip_ms", f"{key}.noop.trip_ms"
        yield f"{broker}, one request, against the no-op worker", "≤ 4x", _times, *trips, "ms", 2
    yield "A decision end to end, 100,000 hosts against 10,000", "≤ 3x", _per_decision
    costs = "redis.100000.engine_us", "redis.10000.engine_us"
    yield "The engine's part of it", "≤ 3x", _times, *costs, "µs"
    for key, what in (("import_s", "`conductor import`"), ("start_s", "A worker's start")):
        times = f"{key}.100000", f"{key}.10000"
        yield f"{what}, 100,000 hosts against 10,000", "about 10x", _times, *times, "s", 1
    yield "A worker at 100,000 hosts", "< 500 MB", _alone, "redis.100000.worker_mb", "{:.0f} MB"
    rates = "heartbeats.beating.per_s", "heartbeats.silent.per_s"
    yield "With 10,000 heartbeats in 30 s, against none", "≥ 80%", _share, *rates
    rates = "waiting.5000.per_s", "waiting.0.per_s"
    yield "With 5,000 requests waiting, against none", "≥ 80%", _share, *rates
    yield "4 workers packing: claims that lose", "< 5%", _alone, "pack.4.lost", "{:.1%}"
    yield "Hosts that they use, against 1 worker", "≤ 103%", _hosts, "pack.4.hosts", "pack.1.hosts"
    yield "Redis memory for a live allocation", "≤ 1 KB", _alone, "bytes.allocation", "{:,.0f} B"
    yield "For an event with its explanation", "", _alone, "bytes.decision", "{:,.0f} B"
    yield "For a request's outcome and its VM's history", "", _alone, "bytes.outcome", "{:,.0f} B"
    yield "Redis CPU for a placement, as ledger", "", _redis_cpu, "rabbitmq"
    yield "As ledger and broker", "", _redis_cpu, "redis"
    yield "Huawei's two sequences refused, `pack`", "≤ 22", _refused, "pack"
    yield "The same, `spread`", "≤ 45", _refused, "spread"
    yield "Azure: hosts for `pack`, against the bound", "", _hosts, "azure.fewest", "azure.bound"
    yield "Azure replayed through 2 workers", "clean audit", _replay


def _hosts(f, ours, base):
    return f"{f[ours]:,.0f} hosts", f"{f[base]:,.0f} hosts", f"{f[ours] / f[base]:.1%}"


def table(figures):
    """Markdown, leaving out the rows whose measures were not run."""
    lines = ["| Measure | Ours | Baseline | Result | Target |", "|---|---|---|---|---|"]
    for measure, target, read, *names in _rows():
        with suppress(KeyError):
            lines.append(f"| {' | '.join((measure, *read(figures, *names), target))} |")
    return "\n".join(lines)


def plot(figures, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for colour, (key, name) in enumerate({**BROKERS, "nova": "Nova, filters only"}.items()):
        sizes = [n for n in (1000, 10_000, 100_000) if f"{key}.{n}.per_s" in figures]
        rates = [figures[f"{key}.{n}.per_s"] for n in sizes]
        label = name if key == "nova" else f"vm-scheduler on {name}"
        axes.plot(sizes, rates, "o-", color=f"C{colour}", label=label)
        if noop := figures.get(f"{key}.noop.per_s"):
            axes.axhline(noop, ls=":", color=f"C{colour}", label=f"no-op kombu worker on {name}")
    axes.set(xscale="log", yscale="log", xlabel="hosts", ylabel="placements a second, one worker")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=110)
