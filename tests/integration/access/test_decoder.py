"""Whatever is on the queue becomes a request, or a failure that can be published."""

import json

import msgpack
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import JSON, MSGPACK
from scheduler_worker.contract import Request
from scheduler_worker.worker.decoding import decode
from tests.support.access import queued, vm
from tests.support.examples import examples

GOOD = {
    "request_id": "r",
    "instance_ids": ["a", "b"],
    "project": "ci",
    "resources": {"vcpu": 1.5},
    "constraints": [
        {"any": [{"attribute": "zone", "op": "in", "value": ["a"]}]},
        {"not": {"attribute": "zone", "op": "regex", "value": "b"}},
        {"attribute": "qemu", "op": "version", "value": ">=8"},
    ],
    "preferences": [{"attribute": "cores", "op": ">", "value": 2, "weight": 5}],
    "groups": [{"name": "db", "policy": "anti-affinity", "scope": "zone", "max_per_domain": 2}],
    "strategy": "pack",
    "action": "place",
    "priority": 1,
    "wait_s": 0,
    "hold_s": 300,
}


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def spoilt(leaves, keys):
    """The good request, with any one part of it replaced by any value."""
    values = leaves | st.lists(leaves, max_size=3) | st.dictionaries(keys, leaves, max_size=3)
    return st.builds(replaced, st.just(GOOD), st.sampled_from([*paths(GOOD)]), values)


def garbled(body, at, cut, noise):
    return body[: at % len(body)] + noise + body[at % len(body) + cut :]


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text()
of_msgpack_only = (
    st.binary()
    | st.builds(msgpack.ExtType, st.integers(0, 127), st.binary(max_size=8))
    | st.builds(msgpack.Timestamp, st.integers(-(2**63), 2**63 - 1))
)
in_json = spoilt(scalars | st.integers(), st.text())
in_msgpack = spoilt(scalars | of_msgpack_only, st.text() | st.binary())
ENCODERS = {JSON: lambda item: json.dumps(item).encode(), MSGPACK: msgpack.packb}
items = st.tuples(st.just(JSON), in_json) | st.tuples(st.just(MSGPACK), in_msgpack)


def check(job):
    if job.refusal is None:
        assert Request.model_validate_json(job.body) == job.request
        assert job.request_id
    else:
        assert (job.refusal.reason, job.request) == ("invalid_request", None)
        assert job.refusal.message.isprintable()
        assert 0 < len(job.refusal.message) < 5000
    said = [job.request_id, job.instance_ids, job.project, job.refusal and job.refusal.message]
    assert msgpack.unpackb(msgpack.packb(said)) == json.loads(json.dumps(said)) == said


@settings(max_examples=examples(400))
@given(items, st.sampled_from([None, 1]))
def test_a_spoilt_request_fails_alone(item, sent):
    kind, request = item
    first, middle, last = decode(Delivery(ENCODERS[kind]([GOOD, request, GOOD]), kind, sent))
    check(middle)
    assert first.request == last.request == Request.model_validate(GOOD)
    if isinstance(request, dict) and request.get("request_id") == "r":
        assert middle.request_id == "r"


@settings(max_examples=examples(600))
@given(st.sampled_from([*ENCODERS]), st.integers(0, 999), st.integers(0, 9), st.binary(max_size=6))
def test_a_garbled_message_has_an_outcome(kind, at, cut, noise):
    jobs = decode(Delivery(garbled(ENCODERS[kind](GOOD), at, cut, noise), kind))
    assert jobs
    for job in jobs:
        check(job)


@settings(max_examples=examples(300))
@given(st.binary(), st.sampled_from([*ENCODERS, None]) | st.text())
def test_any_bytes_under_any_label_are_refused(body, kind):
    jobs = decode(Delivery(body, kind))
    assert {job.request for job in jobs} == {None}
    for job in jobs:
        check(job)


@settings(max_examples=5)
@given(st.lists(in_msgpack, min_size=40, max_size=40))
def test_a_worker_answers_each_and_goes_on(roomy, requests):
    # Without a wait or a hold, each has exactly one event.
    at_once = {"wait_s": 0, "hold_s": None}
    records = [each for each in requests if isinstance(each, dict)]
    batch = [each | at_once | {"request_id": vm()["request_id"]} for each in records]
    batch.append(last := vm())

    events = queued(roomy, msgpack.packb(batch), MSGPACK, count=len(batch))

    outcomes = {event["request_id"]: event for event in events}
    assert outcomes.keys() == {each["request_id"] for each in batch}
    assert "internal_error" not in {event.get("reason") for event in events}
    assert outcomes[last["request_id"]]["type"] == "placement.selected"
