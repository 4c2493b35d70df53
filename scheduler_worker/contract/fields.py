"""The value types that all records are made of."""

import math
import reprlib
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
)

from scheduler_worker.contract import limits

Json = dict[str, Any]

USUAL_RESOURCES = ("vcpu", "memory_mb", "disk_gb")
INSTANCES = "instances"
"""What a quota calls the number of VMs, so no resource may have this name."""

NAME_PATTERN = r"^[^\x00-\x1f\x7f-\x9f/]*$"
LINE_PATTERN = r"^[^\x00-\x1f\x7f-\x9f]*$"


class Record(BaseModel):
    """Something we are sent: immutable, and an unknown field is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_by_name=False, serialize_by_alias=True
    )

    def to_json(self) -> Json:
        """The record as it would be written by hand, without its defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def canonical(self) -> str:
        """JSON that is equal for two records exactly when they say the same."""
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True).decode()


class Reply(BaseModel):
    """Something we send. Its readers keep fields that a later release adds."""

    model_config = ConfigDict(extra="allow", frozen=True)


def to_milli(amount: float) -> int:
    """An amount as the whole thousandths that the engine and ledger count in."""
    return round(amount * 1000)


def from_milli(milli: int) -> int | float:
    return milli // 1000 if milli % 1000 == 0 else milli / 1000


def _amount(value: Any) -> int | float:
    if type(value) is int and 0 <= value <= limits.MAX_AMOUNT:
        return value
    if type(value) is float and 0 <= value <= limits.MAX_AMOUNT and round(value, 3) == value:
        return from_milli(to_milli(value))
    raise ValueError(
        f"takes a number from 0 to {limits.MAX_AMOUNT} with up to three decimals, "
        f"not {reprlib.repr(value)}"
    )


def check_scalar(value: Any) -> Any:
    """Accept text, a boolean, or a number that JSON and msgpack can both carry."""
    if isinstance(value, str):
        if len(value.encode()) > limits.MAX_TEXT:
            raise ValueError(f"takes text of at most {limits.MAX_TEXT} bytes")
    elif not isinstance(value, (int, float)):
        raise ValueError(f"takes text, a number or a boolean, not {reprlib.repr(value)}")
    elif not (abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value)):
        raise ValueError("takes a finite number that fits in 64 bits")
    return value


def _attribute_value(value: Any) -> Any:
    if not isinstance(value, list):
        return check_scalar(value)
    if len(value) > limits.MAX_LIST or not all(isinstance(item, str) for item in value):
        raise ValueError(f"takes a list only of text, with at most {limits.MAX_LIST} items")
    return [check_scalar(item) for item in value]


def _not_instances(resources: Json) -> Json:
    if INSTANCES in resources:
        raise ValueError(f"{INSTANCES!r} is a quota's count of VMs and cannot name a resource")
    return resources


Name = Annotated[
    str, StringConstraints(strict=True, min_length=1, max_length=255, pattern=NAME_PATTERN)
]
AttributeName = Annotated[
    str, StringConstraints(strict=True, min_length=1, max_length=255, pattern=LINE_PATTERN)
]
Text = Annotated[str, StringConstraints(strict=True, max_length=limits.MAX_TEXT)]
Amount = Annotated[
    int | float,
    BeforeValidator(_amount),
    WithJsonSchema({"type": "number", "minimum": 0, "maximum": limits.MAX_AMOUNT}),
]
Seconds = Annotated[float, Field(strict=True, ge=0, le=limits.MAX_SECONDS)]
PositiveSeconds = Annotated[float, Field(strict=True, gt=0, le=limits.MAX_SECONDS)]
Scalar = str | bool | int | float
AttributeValue = Annotated[Scalar | list[str], BeforeValidator(_attribute_value)]
NotInstances = AfterValidator(_not_instances)
Resources = Annotated[dict[Name, Amount], Field(max_length=limits.MAX_RESOURCES), NotInstances]


def without(fields: tuple[str, ...], data: Any) -> Any:
    """Drop the fields that we add when a record is read back, so that it can be sent again."""
    if not isinstance(data, dict):
        return data
    return {key: value for key, value in data.items() if key not in fields}
