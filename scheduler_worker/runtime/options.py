"""Command-line options that `scheduler-worker` and `conductor serve` share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None, typer.Option(help="A TOML file of settings.", envvar="SCHEDULER_CONFIG")
]
RedisUrl = Annotated[
    str | None, typer.Option(help="The ledger. Put a URL with a password in SCHEDULER_REDIS_URL.")
]
BrokerUrl = Annotated[
    str | None, typer.Option(help="redis:// or amqp://; by default the ledger's Redis.")
]
Cell = Annotated[str | None, typer.Option(help="The cell's name.")]
