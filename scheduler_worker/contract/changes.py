"""The record of who changed what."""

from typing import Any

from scheduler_worker.contract.fields import Reply


class FieldChange(Reply):
    field: str
    """Its path, such as `attributes.rack`."""
    before: Any
    after: Any
    """Null where the record lacks the field. A long value is cut short."""
    varied: bool = False
    """In a merged change, whether `before` was another value for some of the names."""


class Change(Reply):
    id: str
    time: str
    by: str
    """The name of the caller's token."""
    action: str
    """Such as `created`, `changed`, `removed` or `cordoned`."""
    kind: str
    """Such as `host`, `pool`, `quota`, `rule` or `policy`."""
    names: list[str]
    fields: list[FieldChange]
    more_fields: int
    """How many further fields changed, for which the record had no room."""
    note: str
    merged: int = 1
    """How many entries it stands for, where like ones were asked for as one."""
