"""What users write stays text: in keys, paths, logs, labels and on the terminal."""

import json
import pickle

import pytest

from conductor import ApiError
from tests.support.access import detail, queued, vm

NAMES = [
    *("..", ".", "a", "a:b", "a|b", "{x}", "}", "%2F", "%", "%s", "a b", " a", "a+b", "a?b#c"),
    *("*", "[bold]", "[", "\\", '"', "null", "1", "1.0", "cordon", "host", "__class__"),
    *("ホスト", "é", "e\u0301", "a\u2028b", "\u202eb", "😀" * 255),
]
FORGERY = 'x\n{"event": "forged"}\r\x1b[2J\x9b[/bold]\u2028\x00'


def test_odd_names_live_apart(cell):
    """Each is at once a host, pool, project, group, instance and request."""
    client = cell.client
    for name in NAMES:
        client.put_pool({"name": name, "inventory": {name: 1}})
        client.put_host({"name": name, "inventory": {"vcpu": 1}, "pools": [name]})
        client.put_quota(name, {"instances": 1})
    for name in NAMES:
        request = vm(request_id=name, instance_ids=[name], project=name, hold_s=600)
        request["resources"][name] = 1
        request["groups"] = [{"name": name, "policy": "anti-affinity"}]
        [selection] = client.place(request).selections
        assert (selection.host, selection.pools) == (name, {name: name})
    for name in NAMES:
        client.heartbeat(name, instances=[name])
        assert client.confirm(name, name).project == name
        assert client.host(name).used == {"vcpu": 1}
        assert [each["outcome"]["request_id"] for each in client.explain(name)] == [name]
        assert [each["instance_id"] for each in client.items("instances", host=name)] == [name]
    assert sorted(each["name"] for each in client.items("hosts", limit=1)) == sorted(NAMES)
    assert client.call("GET", "audit", grace_s=0)["findings"] == []
    for name in NAMES:
        client.release(name, name)
    assert not any(amount for host in client.hosts() for amount in host.used.values())


def test_no_name_makes_a_key_outside_the_cell(start_cell, redis_server):
    cell = start_cell(redis_url=redis_server.url.replace("/0", "/9"))
    name = "{other}:format"
    cell.add_hosts({"name": name, "inventory": {"vcpu": 1}})
    groups = [{"name": name, "policy": "affinity"}]
    request = vm(request_id=name, instance_ids=[name], project=name, groups=groups)
    assert cell.client.place(request).selections
    ours = cell.settings.cell
    keys = [key.decode() for key in cell.ledger.client.scan_iter()]
    assert keys
    assert all(key.startswith((f"{{{ours}}}:", f"{ours}.", "_kombu.")) for key in keys)


def test_a_name_in_a_path_cannot_become_another_route_or_name(roomy):
    assert "slash" in detail(roomy.http.post("/v1/hosts/big%2Fcordon"), 422)
    assert "UTF-8" in detail(roomy.http.delete("/v1/instances/%FF"), 422)
    assert "control character" in detail(roomy.http.get("/v1/hosts/big%0A"), 422)
    with pytest.raises(ApiError, match="slash"):
        roomy.client.call("POST", "hosts", "big/cordon")
    assert roomy.client.host("big").state == "ready"


def test_names_make_no_metric_series(cell):
    def series():
        registries = (cell.conductor.cell.metrics.registry, cell.workers[0].metrics.registry)
        return str([s.labels for r in registries for family in r.collect() for s in family.samples])

    cell.add_hosts({"name": "marked", "inventory": {"vcpu": 1}})
    cell.client.place(vm(project="marked", instance_ids=["marked"]))
    cell.client.place(vm(project="marked", resources={"marked": 1}))
    cell.http.get("/v1/marked")
    assert "never_fits" in series()
    assert "marked" not in series()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["json", "text"])
def test_nobody_forges_a_line(start_processes, form):
    cell = start_processes(log_format=form)
    host = "[bold]\u2028ホ"
    cell.add_hosts({"name": host, "inventory": {"vcpu": 1}, "attributes": {"note": FORGERY}})
    test = {"attribute": "note", "op": "!=", "value": FORGERY}
    assert cell.client.place(vm(request_id="r", constraints=[test])).reason == "never_fits"
    queued(cell, vm(**{FORGERY: 1}))
    queued(cell, b"{}", FORGERY)
    cell.client.cordon(host, FORGERY)
    commands = [["hosts"], ["explain", "r"], ["events"]] if form == "text" else []
    printed = [cell.run(*words) for words in commands]
    cell.stop()

    assert all("forged" in done.stdout for done in printed), printed
    assert all("[bold]" in done.stdout for done in printed[:2])
    logs = [child.log.read_bytes().decode() for child in (*cell.conductors, *cell.workers)]
    assert all("forged" in log for log in logs)
    for text in (*logs, *(done.stdout + done.stderr for done in printed)):
        for line in text.split("\n"):
            assert line.isprintable()
            assert not line.startswith('{"event": "forged"')
    if form == "json":
        lines = [json.loads(line) for line in logs[0].splitlines()]
        assert [line["reason"] for line in lines if line["event"] == "cordoned"] == [FORGERY]


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_only_msgpack_and_json_are_decoded(start_cell, broker_url, tmp_path):
    cell, trace = start_cell(broker_url=broker_url), tmp_path / "unpickled"
    for kind, body in [
        ("application/x-python-serialize", pickle.dumps(Touch(trace))),
        ("application/x-msgpack", pickle.dumps(Touch(trace))),
        ("application/x-yaml", json.dumps(vm()).encode()),
    ]:
        [event] = queued(cell, body, kind)
        assert (event["reason"], event["request_id"]) == ("invalid_request", None)
        assert "msgpack" in event["message"]
        response = cell.http.post("/v1/placements", content=body, headers={"Content-Type": kind})
        assert "application/json" in detail(response, 415)
    assert not trace.exists()
