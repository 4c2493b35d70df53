"""What the `saved` lines of an export must look like. A file can be edited, so they are checked."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter

from scheduler_worker.contract.changes import Change
from scheduler_worker.contract.events import FAILED, Event
from scheduler_worker.contract.fields import Json, Name, Record, Reply, Text
from scheduler_worker.contract.operations import Kind, Operation, OperationSpec
from scheduler_worker.contract.requests import Group, Request, Spec
from scheduler_worker.engine.state.allocation import HOST, PROJECT, Allocation, Owner, Whole, sites
from scheduler_worker.engine.state.reservations import Reservation
from scheduler_worker.ledger.constants import FORMAT

EntryId = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,15}-[0-9]{1,15}$")]
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]


def _known_format(number: int) -> int:
    if number > FORMAT:
        raise ValueError(f"is {number}, and this release knows only {FORMAT}: upgrade it")
    return number


class _Format(Record):
    saved: Literal["format"]
    format: Annotated[Whole, AfterValidator(_known_format)]


class _Status(Record):
    class Fields(Record):
        free: Annotated[dict[Name, Whole], Field(min_length=1)] | None = None
        reported: Whole | None = None
        penalised_until: Whole | None = None
        failed_boots: dict[Text, Whole] | None = None
        cordon_source: Name | None = None
        unhealthy: Text | None = None

    class Report(Record):
        time: Whole
        instances: list[Name]

    saved: Literal["status"]
    owner: Owner
    status: Fields
    report: Report | None


class _Retired(Record):
    class Fields(Record):
        time: Whole
        cordon: Text | None = None
        cordon_source: Name | None = None

    saved: Literal["retired"]
    owner: Owner
    status: Fields


def _is_whole(allocation: Allocation) -> Allocation:
    for part in (allocation, *sites(allocation)):
        Spec.model_validate_json(part.get("rules", "{}"))
    for member in allocation.get("groups", ()):
        Group.model_validate(member)
    if "since" not in allocation:
        raise ValueError("it must say since when it is held")
    for site in sites(allocation):
        on_a_host = site["host"] or "expires" in allocation or "preemptible" in allocation
        owners = [PROJECT + allocation["project"], *([HOST + site["host"]] if on_a_host else [])]
        if not all(owner in site["charges"] for owner in owners):
            raise ValueError("its charges must name its project and its host")
    return allocation


class _Allocation(Record):
    saved: Literal["allocation"]
    instance_id: Name
    allocation: Annotated[Allocation, AfterValidator(_is_whole)]


def _can_be_booked(reservation: Reservation) -> Reservation:
    for place in reservation["places"]:
        for member in place.get("groups", ()):
            if Group.model_validate(member).name not in place["site"].get("domains", ()):
                raise ValueError(f"a place must have a domain in its group {member['name']}")
    return reservation


class _Request(Record):
    class Fields(Record):
        digest: Digest
        body: Annotated[str, AfterValidator(lambda b: Request.model_validate_json(b) and b)]
        project: Name
        instance_ids: list[Name]
        priority: Annotated[int, Field(strict=True, gt=-(2**31), lt=2**31)]
        wait_ms: Whole
        accepted: Whole
        cause: Kind | None = None
        parked: bool | None = None
        entry: EntryId | None = None
        reason: str | None = None
        message: str | None = None
        note: str | None = None

    saved: Literal["request"]
    request_id: Name
    pending: Fields
    reservation: Annotated[Reservation, AfterValidator(_can_be_booked)] | None = None


class _Outcome(Record):
    saved: Literal["outcome"]
    request_id: Name
    digest: Digest
    entry: EntryId
    event: Event


class _Listed(Reply):
    """The fields that a failure is looked up by."""

    reason: Name
    project: Name | None = None
    request_id: Name | None = None
    instance_ids: list[Name | None]


def _can_be_listed(event: Event) -> Event:
    if event.type == FAILED:
        _Listed.model_validate(event.model_dump())
    return event


class _Failure(Record):
    saved: Literal["failure"]
    entry: EntryId
    event: Annotated[Event, AfterValidator(_can_be_listed)]
    why: Json | None


class _Event(Record):
    saved: Literal["event"]
    entry: EntryId
    event: Annotated[Event, AfterValidator(_can_be_listed)]
    why: Json | None
    instance_ids: list[Name]
    unpublished: bool


class _Change(Record):
    class Fields(Change):
        id: EntryId

    saved: Literal["change"]
    change: Fields


def _can_go_on(operation: Operation) -> Operation:
    OperationSpec.model_validate(operation.spec)
    datetime.fromisoformat(operation.progressed)
    return operation


class _Operation(Record):
    saved: Literal["operation"]
    operation: Annotated[Operation, AfterValidator(_can_go_on)]


class _Trimmed(Record):
    saved: Literal["trimmed"]
    entry: EntryId


_LINE: TypeAdapter[Record] = TypeAdapter(
    Annotated[
        (_Format | _Status | _Retired | _Allocation | _Request | _Operation)
        | (_Outcome | _Event | _Failure | _Change | _Trimmed),
        Field(discriminator="saved"),
    ]
)


def check_saved_line(line: Json) -> Json:
    """The line in this release's format, if it is sound. Raises pydantic's ValidationError."""
    line = _migrated(line)
    _LINE.validate_python(line)
    return line


def _migrated(line: Json) -> Json:
    """A line is read without its file's format, so an older one is known by its fields."""
    if isinstance(status := line.get("status"), dict) and "witnesses" in status:
        renamed = {"failed_boots" if key == "witnesses" else key: status[key] for key in status}
        return line | {"status": renamed}
    return line
