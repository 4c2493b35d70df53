"""How much of a resource a host, a NUMA node or a pool has."""

from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import Amount, Name, NotInstances, Record, to_milli


class Inventory(Record):
    """How much of one resource an owner has."""

    total: Amount
    reserved: Amount = 0
    ratio: Amount = 1
    max_unit: Amount | None = None
    """The most that one instance may take: `total` unless stated or unenforced."""
    enforced: StrictBool = True
    min_free: Amount | None = None
    """Refuse while the last heartbeat reported less than this as really free."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.reserved > self.total:
            raise ValueError(f"reserved ({self.reserved}) is more than total ({self.total})")
        if self.ratio > limits.MAX_RATIO:
            raise ValueError(f"ratio is at most {limits.MAX_RATIO}")
        return self

    @property
    def capacity_milli(self) -> int:
        return (to_milli(self.total) - to_milli(self.reserved)) * to_milli(self.ratio) // 1000


def _read(value: Any) -> Any:
    """A bare number is a total. Most hosts are of a few models, so they share one record."""
    if isinstance(value, Inventory):
        return value
    fields = value if isinstance(value, dict) else {"total": value}
    with suppress(ValueError, TypeError):  # the caller's own check then names the fault
        return _shared(**fields)
    return fields


_shared = lru_cache(1024, typed=True)(Inventory)


Inventories = Annotated[
    dict[
        Name,
        Annotated[Inventory, BeforeValidator(_read, json_schema_input_type=Inventory | Amount)],
    ],
    Field(max_length=limits.MAX_RESOURCES),
    NotInstances,
]
