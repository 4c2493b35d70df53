import json
from pathlib import Path

import pytest

from conductor.clouds import BadInput, read_fleet, read_requests

HOST = {"name": "h1", "inventory": {"vcpu": 8}}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def refusal(*paths):
    with pytest.raises(BadInput) as caught:
        read_fleet(paths)
    return str(caught.value)


def test_each_kind_of_line_goes_to_its_place(write):
    saved = {"saved": "trimmed", "entry": "5-1"}
    text = lines(
        HOST | {"state": "cordoned", "cordon_reason": "fan", "used": {"vcpu": 2}},
        {"kind": "host", "name": "h2", "inventory": {}, "state": "stale"},
        {"kind": "pool", "name": "nfs", "inventory": {"disk_gb": 100}},
        {"project": "ci", "limits": {"instances": 3}},
        {"instance_id": "vm-1", "host": "h1", "resources": {"vcpu": 2}},
        saved,
    )
    data, warnings = read_fleet([write("f.jsonl", text)])
    assert [host.name for host in data.hosts] == ["h1", "h2"]
    assert data.cordons == {"h1": "fan"}
    assert data.pools[0].inventory["disk_gb"].total == 100
    assert data.quotas["ci"].limits == {"instances": 3}
    assert [(vm.instance_id, vm.host) for vm in data.instances] == [("vm-1", "h1")]
    assert (data.saved, data.host_usage, warnings) == ([saved], {}, [])


def test_every_bad_line_is_named_with_its_field(write):
    text = (
        lines(HOST | {"rack": 1})
        + '\n{"name": \n{"name": "a", "name": "b"}\n'
        + lines(
            {"kind": "quota", "limits": {}}, {"kind": "instance", "host": "h", "resources": {}}, [1]
        )
    )
    assert refusal(write("f.jsonl", text)).splitlines() == [
        "f.jsonl, line 1: rack: unknown field",
        "f.jsonl, line 3: is not JSON: Expecting value at column 9",
        "f.jsonl, line 4: the key 'name' is given twice",
        "f.jsonl, line 5: project: is required",
        "f.jsonl, line 6: instance_id: is required",
        "f.jsonl, line 7: must be an object of named fields",
    ]


def test_the_list_of_errors_is_bounded(write):
    message = refusal(write("f.jsonl", "{}\n" * 500)).splitlines()
    assert (len(message), message[-1]) == (21, "stopped after 20 errors")


def test_a_repeat_is_taken_once_and_a_contradiction_names_both_places(write):
    first = write("a.jsonl", lines(HOST))
    assert len(read_fleet([first, first])[0].hosts) == 1
    other = write("b.yaml", "# mine\n- {name: h1, inventory: {vcpu: 9}}")
    assert refusal(first, other) == (
        "b.yaml, line 2: host h1 is defined differently at a.jsonl, line 1"
    )


def test_progress_adds_up_to_the_size_of_the_file(write):
    path = write("f.jsonl", lines(*(HOST | {"name": f"hôte-{n}"} for n in range(2500))))
    steps = []
    read_fleet([path], on_progress=steps.append)
    assert (len(steps), sum(steps)) == (3, path.stat().st_size)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.json", HOST),
        ("f.json", [HOST]),
        ("f.json", {"Hosts": [HOST], "pools": []}),
        ("f.json", {"items": [HOST], "next": None}),
        ("f.json", [{"Name": "h1", "vCPU": 8}]),
        ("f.json", lines(HOST, HOST)),
        ("f.jsonl", "\ufeff" + json.dumps(HOST) + "\r\n\r\n"),
        ("f.yml", "hosts:\n  - Name: h1\n    Inventory: {vcpu: 8.00}\n---\n"),
        ("f.yaml", "- &first {name: h1, vcpu: 8}\n- <<: *first\n"),
    ],
)
def test_the_usual_shapes_give_the_same_host(write, name, content):
    data, warnings = read_fleet([write(name, content)])
    assert [host.to_json() for host in data.hosts] == [
        {"name": "h1", "inventory": {"vcpu": {"total": 8}}}
    ]
    assert warnings == []


def test_one_page_of_several_is_pointed_out(write):
    _, warnings = read_fleet([write("f.json", {"items": [HOST], "next": "h1"})])
    assert warnings == ["f.json: next points to a further page, which this file lacks"]


@pytest.mark.parametrize("value", ["no", "On", "1.10", "010", "0x1F", "12:30"])
def test_yaml_that_would_change_a_value_is_refused(write, value):
    text = "name: h1\ninventory: {}\nattributes:\n  zone: "
    assert f"line 4: {value} is ambiguous" in refusal(write("f.yaml", text + value))
    data, _ = read_fleet([write("f.yaml", f"{text}'{value}'")])
    assert data.hosts[0].attributes == {"zone": value}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("f.yaml", "name: a\nname: b", "line 2: the key 'name' is given twice"),
        ("f.yaml", "name: [a\nb: c", "is not YAML at line 2"),
        ("f.json", '{\n"name": }', "is not JSON at line 2, column 9"),
        ("f.json", "[" * 100_000, "is nested too deeply"),
        ("f.jsonl", b"{}\n\xe9", "line 2 is not UTF-8 text"),
        ("f.jsonl", "\n", "is empty"),
        ("f.jsonl", lines(HOST | {"\x1b[2J": 1}), "\\x1b[2j: unknown field"),
        ("f.jsonl", lines(HOST | {"state": "off"}), "state: takes ready"),
        ("f.xml", "<HOST>", "is not XML"),
        ("f.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "declares XML entities"),
        ("f.txt", "hello", "has no known format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_gets_its_cause(write, name, content, cause):
    assert cause in refusal(write(name, content))


def test_a_missing_file_is_named():
    assert refusal(Path("absent.csv")) == "absent.csv: cannot be read: No such file or directory"


def test_requests_in_yaml_may_use_a_bare_equals_sign_and_dates(write):
    text = """
instance_ids: [vm-1]
resources: {vcpu: 0.50}
constraints:
  - {attribute: built, op: =, value: 2024-05-01}
"""
    [request], _ = read_requests(write("r.yaml", text))
    assert (request.request_id, request.resources) == (None, {"vcpu": 0.5})
    assert str(request.constraints[0]) == 'built = "2024-05-01"'


def test_a_bad_request_names_its_line(write):
    with pytest.raises(BadInput, match=r"r\.jsonl, line 1: resources is required to place"):
        read_requests(write("r.jsonl", lines({"instance_ids": ["a"]})))


def test_a_list_saved_as_json_lines_is_read_as_the_list(write):
    text = '[\n  {"name": "h1", "inventory": {"vcpu": 8}}\n]\n'
    assert [host.name for host in read_fleet([write("f.jsonl", text)])[0].hosts] == ["h1"]


def test_a_damaged_line_of_an_export_is_named_before_anything_is_sent(write):
    text = '{"saved": "format", "format": 1}\n{"saved": "event", "entry": "1-1"}\n'
    with pytest.raises(BadInput, match=r"f\.jsonl, line 2: .*event: is required"):
        read_fleet([write("f.jsonl", text)])


def test_yaml_whose_aliases_stand_for_billions_is_refused_at_once(write):
    text = "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {{<<: [{', '.join([f'*a{n}'] * 10)}]}}\n" for n in range(12)
    )
    with pytest.raises(BadInput, match="is over 256 MiB with its aliases spelt out"):
        read_fleet([write("f.yaml", text)])
