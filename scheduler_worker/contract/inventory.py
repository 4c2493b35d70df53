"""How much of a resource a host, a NUMA node or a pool has."""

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


def _bare_total(value: Any) -> Any:
    return value if isinstance(value, dict | Inventory) else {"total": value}


Inventories = Annotated[
    dict[
        Name,
        Annotated[
            Inventory, BeforeValidator(_bare_total, json_schema_input_type=Inventory | Amount)
        ],
    ],
    Field(max_length=limits.MAX_RESOURCES),
    NotInstances,
]
