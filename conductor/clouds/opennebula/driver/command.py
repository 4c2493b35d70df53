"""`scheduler-opennebula`, which oned runs for each batch of waiting VMs, and to optimize."""

import base64
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal
from xml.etree.ElementTree import Element

import typer

from conductor.clouds.opennebula.driver import optimizing, placing, ranks, shadow, site_rules
from conductor.clouds.opennebula.driver.options import Options
from conductor.clouds.opennebula.driver.plan import Plan
from conductor.clouds.opennebula.elements import text
from conductor.files.loading import parse_xml
from conductor.files.report import BadInput, field
from scheduler_worker.contract import OperationSpec, limits
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.operations import MAX_MOVES
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.rulebook import Rulebook

_DEFAULTS = Options()

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _about() -> None:
    """OpenNebula's scheduler driver. It needs no server."""


@app.command()
def place(
    in_shadow: Annotated[
        bool, typer.Option("--shadow", help="Let the stock driver decide, and log the differences.")
    ] = False,
    stock_driver: Annotated[
        Path | None, typer.Option(help="For --shadow; by default OpenNebula's rank/place.")
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="A file of site rules.")] = None,
    # Not `least-waste`: a call does not say what kinds of VM are running.
    strategy: Annotated[
        Literal["spread", "pack"], typer.Option(help="Chooses among equal ranks.")
    ] = "spread",
    rank: Annotated[str, typer.Option(help="For VMs without SCHED_RANK.")] = _DEFAULTS.rank,
    datastore_rank: Annotated[
        str, typer.Option(help="For VMs without SCHED_DS_RANK.")
    ] = _DEFAULTS.datastore_rank,
    network_rank: Annotated[
        str, typer.Option(help="For NICs without SCHED_RANK.")
    ] = _DEFAULTS.network_rank,
    linked_clone_gb: Annotated[
        float | None,
        typer.Option(min=0, max=limits.MAX_AMOUNT, help="Charge a cloned disk at most this."),
    ] = None,
    memory_disk_scale: Annotated[
        float, typer.Option(min=0, max=100, help="As MEMORY_SYSTEM_DS_SCALE in rank.conf.")
    ] = _DEFAULTS.memory_disk_scale,
    different_networks: Annotated[
        bool, typer.Option(help="As DIFFERENT_VNETS in rank.conf.")
    ] = _DEFAULTS.different_networks,
) -> None:
    """Read oned's call on standard input, and print a plan. Reasons go to standard error."""
    message = sys.stdin.buffer.read()

    def plan() -> Plan:
        for flag, expression in (
            ("", rank),
            ("datastore-", datastore_rank),
            ("network-", network_rank),
        ):
            with field(f"--{flag}rank"):
                ranks.parse(expression)
        options = Options(
            policy=Policy(
                strategy=strategy, rulebook=site_rules.read(rules) if rules else Rulebook()
            ),
            rank=rank,
            datastore_rank=datastore_rank,
            network_rank=network_rank,
            linked_clone_gb=linked_clone_gb,
            memory_disk_scale=memory_disk_scale,
            different_networks=different_networks,
        )
        return placing.place(_call(message), options)

    with _failing_clearly():
        if in_shadow:
            raise typer.Exit(_shadow(message, plan, stock_driver or _stock_driver()))
        _answer(plan())


@app.command()
def optimize(
    cluster: Annotated[
        int | None, typer.Argument(min=0, help="Its ID; by default that of the call's cluster.")
    ] = None,
    goal: Annotated[
        Literal["balance", "consolidate"], typer.Option(help="Unless ONE_DRS has a POLICY.")
    ] = "balance",
    max_moves: Annotated[
        int, typer.Option(min=0, max=MAX_MOVES, help="Unless ONE_DRS has a MIGRATION_THRESHOLD.")
    ] = 100,
    threshold: Annotated[
        float,
        typer.Option(min=0, max=100, help="The least gap worth a move, in percentage points."),
    ] = 5,
    copy_data: Annotated[
        bool, typer.Option("--copy-data", help="Also move VMs in local datastores.")
    ] = False,
    rules: Annotated[Path | None, typer.Option(help="A file of site rules.")] = None,
) -> None:
    """Read oned's call on standard input, and print the migrations that rebalance a cluster."""
    with _failing_clearly():
        call = _call(sys.stdin.buffer.read())
        named = text(call, "CLUSTER_POOL/CLUSTER/ID") if cluster is None else str(cluster)
        if not named:
            raise ValueError("the input has no cluster, so give its ID")
        spec = OperationSpec(
            kind="rebalance",
            goal=goal,
            max_moves=max_moves,
            threshold=threshold,
            copy_data=copy_data,
        )
        options = Options(policy=Policy(rulebook=site_rules.read(rules) if rules else Rulebook()))
        _answer(optimizing.optimize(call, named, spec, options))


@contextmanager
def _failing_clearly() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, BadInput) as error:
        _log([f"scheduler-opennebula: {printable(str(error))}"])
        raise typer.Exit(1) from None


def _answer(plan: Plan) -> None:
    print(plan.xml())
    _log(plan.log())


def _shadow(message: bytes, plan: Callable[[], Plan], driver: Path) -> int:
    """oned gets the stock driver's output and exit status, whatever becomes of our own plan."""
    stock = subprocess.run([driver], input=message, capture_output=True, check=False)
    sys.stdout.buffer.write(stock.stdout)
    _log(stock.stderr.decode(errors="replace").splitlines())
    if stock.returncode == 0:
        try:
            _log(list(shadow.report(plan(), parse_xml(stock.stdout))))
        except Exception as error:
            _log([f"{shadow.PREFIX} failed: {printable(str(error) or repr(error))}"])
    return stock.returncode


def _stock_driver() -> Path:
    home = os.environ.get("ONE_LOCATION")
    return (Path(home, "var") if home else Path("/var/lib/one")) / "remotes/scheduler/rank/place"


def _call(message: bytes) -> Element:
    """oned sends base64. Plain XML is for people, who want to edit a saved call."""
    with field("the input"):
        if b"<" not in message:
            try:
                message = base64.b64decode(b"".join(message.split()), validate=True)
            except ValueError:
                raise ValueError("is neither base64 nor XML") from None
        call = parse_xml(message)
        if call.tag != "SCHEDULER_DRIVER_ACTION":
            raise ValueError(f"is a {call.tag:.60}, not a SCHEDULER_DRIVER_ACTION")
    return call


def _log(lines: list[str]) -> None:
    sys.stderr.buffer.write("".join(f"{line}\n" for line in lines).encode())


def main() -> None:
    app(prog_name="scheduler-opennebula")
