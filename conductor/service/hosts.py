"""Choosing hosts by their attributes, and editing one in place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from pydantic import TypeAdapter, ValidationError

from scheduler_worker.contract import Constraint, Host, Spec
from scheduler_worker.contract.errors import InvalidRequestError, describe
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hosts import HostPatch
from scheduler_worker.contract.patches import merge_patch
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition, Demand
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.ledger import Ledger, owners
from scheduler_worker.ledger.overrides import Layers
from scheduler_worker.runtime.bodies import parse_json

_PATCH: TypeAdapter[Json] = TypeAdapter(HostPatch)


def select(fleet: Fleet, where: Sequence[Constraint]) -> list[str]:
    """The hosts that meet every constraint, in name order. They may cost what a request may."""
    conditions = tuple(map(Condition, where))
    demand = Demand(
        instance_id="", project="", resources={}, constraints=conditions, strategy="pack"
    )
    Budget(fleet).require_for([demand])
    chosen = np.ones(len(fleet.hosts), bool)
    for condition in conditions:
        chosen &= meeting(condition, fleet)
    return [fleet.hosts.names[row] for row in np.flatnonzero(chosen)]


def parse_where(text: str) -> list[Constraint]:
    """They have the limits of a request's constraints."""
    with _checking("where: "):
        return Spec.model_validate({"constraints": parse_json(text.encode())}).constraints


def patch(ledger: Ledger, name: str, given: Json, by: str) -> None:
    def edit(old: Layers) -> Layers:
        current = Host.model_validate(old.merged()).to_json()
        with _checking():
            Host.model_validate(merge_patch(current, _PATCH.validate_python(given)))
        return old.patched(given, current)

    owners.override(ledger, name, edit, "edited", by)


@contextmanager
def _checking(about: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = describe(error.errors()) if isinstance(error, ValidationError) else error
        raise InvalidRequestError(f"{about}{cause}") from None
