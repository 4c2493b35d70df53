"""From messages to requests. Nothing that arrives can raise an error here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import JSON, MSGPACK
from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import check_patterns
from scheduler_worker.contract.errors import describe, printable
from scheduler_worker.contract.events import REQUEST, Reason
from scheduler_worker.contract.fields import Json, Name
from scheduler_worker.contract.requests import Action, Request
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.ledger.requests import digest
from scheduler_worker.runtime.bodies import Pairs, distinct, parse_json, parse_msgpack

_NAME: TypeAdapter[str] = TypeAdapter(Name)


@dataclass(slots=True, kw_only=True)
class WorkItem:
    """One request on its way through a worker."""

    request_id: str | None = None
    instance_ids: list[Any] = field(default_factory=list)
    """None for each that cannot be read."""
    project: str | None = None
    action: str | None = None
    cause: str = REQUEST
    request: Request | None = None
    body: str = ""
    digest: str = ""
    sent: int | None = None
    refusal: Refusal | None = None
    """What it gets without being planned."""
    disputed_hosts: dict[str, str] = field(default_factory=dict)
    """Those that the engine chose and the commit refused, although nothing had changed."""
    unchecked: Json | None = None
    """The request as it was sent, until it has been validated."""

    @property
    def may_have_patterns(self) -> bool:
        """Only those can take longer to validate than their size suggests."""
        raw = self.unchecked or {}
        return "constraints" in raw or "preferences" in raw


class _Ambiguous(dict[str, Any]):
    """A map that was sent with a key twice. It spoils only the request that it is in."""

    complaint: str


def decode(delivery: Delivery) -> list[WorkItem]:
    return list(map(validated, unpack(delivery)))


def unpack(delivery: Delivery) -> list[WorkItem]:
    """An item for each request in a message; those in a list fail singly.

    It leaves validation, which can be costly, until a request's turn has come.
    """
    ambiguous: list[_Ambiguous] = []

    def make_map(pairs: Pairs) -> Json:
        try:
            return distinct(pairs)
        except ValueError as error:
            ambiguous.append(_Ambiguous(pairs))
            ambiguous[-1].complaint = printable(str(error))
            return ambiguous[-1]

    try:
        content = _content(delivery, make_map)
    except ValueError as error:
        return [_malformed(None, printable(str(error)))]
    listed = content if isinstance(content, list) and content else [content]
    if len(listed) > 1 and not delivery.sent:
        try:
            check_patterns(listed, limits.MAX_PATTERN_COST_PER_BODY)
        except ValueError as error:
            return [_malformed(raw, printable(f"The message: {error}")) for raw in listed]
    return [(ambiguous and _spoiled(raw)) or _item(raw, delivery) for raw in listed]


def validated(item: WorkItem) -> WorkItem:
    return item if item.unchecked is None else _checked(item.unchecked, item.sent)


def _content(delivery: Delivery, make_map: Callable[[Pairs], Json]) -> Any:
    kind = str(delivery.content_type).partition(";")[0].strip().lower()
    if kind not in (MSGPACK, JSON):
        raise ValueError(f"The content type must be {MSGPACK} or {JSON}, not: {kind:.80}")
    # A conductor has checked the size of what it was sent, which packing can increase.
    if len(delivery.body) > limits.MAX_BODY_BYTES * (4 if delivery.sent else 1):
        raise ValueError(f"The body is longer than {limits.MAX_BODY_BYTES} bytes")
    if kind == JSON:
        content = parse_json(delivery.body, make_map)
    else:
        # What a conductor packed has no repeated key, and looking for one takes time.
        content = parse_msgpack(delivery.body, None if delivery.sent else make_map)
    if isinstance(content, list) and len(content) > limits.MAX_REQUESTS_PER_BODY:
        raise ValueError(f"The body lists more than {limits.MAX_REQUESTS_PER_BODY} requests")
    return content


def _spoiled(raw: Any) -> WorkItem | None:
    parts = [raw]
    for part in parts:
        if isinstance(part, _Ambiguous):
            return _malformed(raw, part.complaint)
        if isinstance(part, dict | list):
            parts.extend(part.values() if isinstance(part, dict) else part)
    return None


def _item(raw: Any, delivery: Delivery) -> WorkItem:
    if isinstance(raw, dict) and not delivery.dead:
        request_id, project = raw.get("request_id"), raw.get("project", "default")
        ids = raw.get("instance_ids")
        if isinstance(request_id, str) and isinstance(project, str) and isinstance(ids, list):
            return WorkItem(
                request_id=request_id,
                instance_ids=ids,
                project=project,
                sent=delivery.sent,
                unchecked=raw,
            )
    item = _checked(raw, delivery.sent)
    if delivery.dead and item.request:
        item.refusal = Refusal(Reason.INTERNAL_ERROR, "No worker lived to finish this request")
    return item


def _checked(raw: Any, sent: int | None) -> WorkItem:
    try:
        request = Request.model_validate(raw)
    except ValidationError as error:
        item = _malformed(raw, describe(error.errors(include_input=False, include_url=False)))
        item.sent = sent  # a conductor of another release may have accepted it
        return item
    if request.request_id is None:
        return _malformed(raw, "request_id: is required in a request sent to the queue")
    body = request.canonical()
    return WorkItem(
        request_id=request.request_id,
        instance_ids=request.instance_ids,
        project=request.project,
        action=request.action,
        request=request,
        body=body,
        digest=digest(body),
        sent=sent,
    )


def _malformed(raw: Any, complaint: str) -> WorkItem:
    fields = raw if isinstance(raw, dict) else {}
    ids, action = fields.get("instance_ids"), fields.get("action", "place" if fields else None)
    return WorkItem(
        request_id=_name(fields.get("request_id")),
        instance_ids=list(map(_name, ids[: limits.MAX_INSTANCES])) if isinstance(ids, list) else [],
        project=_name(fields.get("project", "default")) if fields else None,
        action=action if action in get_args(Action) else None,
        digest=digest(complaint),
        refusal=Refusal(Reason.INVALID_REQUEST, complaint),
    )


def _name(value: Any) -> str | None:
    try:
        return _NAME.validate_python(value)
    except ValidationError:
        return None
