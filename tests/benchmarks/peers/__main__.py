"""One worker beside kube-scheduler and Nomad, on one fleet and one mix of sizes.

python -m tests.benchmarks.peers FOLDER    # with etcd, kube-apiserver, kube-scheduler and nomad
"""

import argparse
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from matplotlib.figure import Figure

from tests.benchmarks import workload
from tests.benchmarks.peers.common import Round
from tests.benchmarks.peers.kube import Kube
from tests.benchmarks.peers.nomad import Nomad
from tests.benchmarks.rig import BROKERS, Rig

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "nomad")
OURS = "vm-scheduler on "


def contestants(rig, args):
    """Each one's name, and a function that runs a round. Only one is running at a time."""
    requests = args.requests
    for broker, title in BROKERS.items():
        with rig.cell(args.hosts, broker) as cell:
            cell.start_workers()
            each, rounds = 10 * requests, args.rounds
            all_requests = workload.plain(each * rounds)
            parts = (all_requests[n::rounds] for n in range(rounds))
            yield OURS + title, lambda p=parts: Round(cell.drain(next(p)).per_s, args.hosts)
            assert cell.selected() == len(all_requests)
    with ExitStack() as stack:
        kube = Kube(stack, args.programs, Path(mkdtemp(dir=rig.folder)), args.hosts)
        yield "kube-scheduler, as it ships", partial(kube.place, requests)
        yield "kube-scheduler, scoring all", partial(kube.place, requests // 10, score_all=True)
    with ExitStack() as stack:
        nomad = Nomad(stack, args.programs, Path(mkdtemp(dir=rig.folder)), args.hosts)
        yield "Nomad", partial(nomad.place, requests // 2)


def plot(found, hosts, path):
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.subplots()
    rates = [each.per_s for each in found.values()]
    colours = ["C0" if name.startswith(OURS) else "C7" for name in found]
    bars = axes.barh(list(found), rates, color=colours)
    labels = [f"{rate:,.0f}, scoring {scored:,.0f} hosts" for rate, scored in found.values()]
    axes.bar_label(bars, labels, padding=4)
    axes.set(xlim=(0, 1.65 * max(rates)), xlabel=f"placements a second on {hosts:,} hosts")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument(
        "--requests",
        type=int,
        default=1000,
        help="in a round of kube-scheduler's; the others get as many as take about as long",
    )
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    parser.add_argument("--plot", type=Path, help="write the rates as a picture")
    args = parser.parse_args()
    if missing := [name for name in PROGRAMS if not (args.programs / name).exists()]:
        parser.error(f"{args.programs} lacks {', '.join(missing)}")
    if args.requests < 20:
        parser.error("--requests must be at least 20")

    found = {}
    print(
        "| | Placements a second | Hosts scored | One worker on Redis places |\n|---|---|---|---|"
    )
    with (
        TemporaryDirectory() as folder,
        closing(Rig(Path(folder))) as rig,
        closing(contestants(rig, args)) as each,
    ):
        for name, run in each:
            rounds = [run() for _ in range(args.rounds)]
            rate, scored = found[name] = Round(*map(median, zip(*rounds, strict=True)))
            times = found[f"{OURS}Redis"].per_s / rate
            print(f"| {name} | {rate:,.0f} | {scored:,.0f} | {times:,.1f} times |", flush=True)
    if args.plot:
        plot(found, args.hosts, args.plot)


main()
