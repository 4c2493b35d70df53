"""Each command as a person and as a program reads it."""

import json

from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    host,
    hosts,
    lines,
    park,
    printed,
    request,
    result,
    used,
)


def said(cell, line, status=0):
    done = conductor(cell, line)
    assert done.exit_code == status, done.output
    return lines(done)


def test_an_empty_cell_says_so_and_prints_no_records(start_cell):
    cell = start_cell(workers=0)
    for command, words in {
        "hosts": "There are no hosts yet: add some with `conductor import`",
        "pools": "There are no pools",
        "quota": "There are no quotas",
        "instances": "There are no VMs",
        "pending": "Nothing is pending",
        "events": "There are no events",
    }.items():
        assert (said(cell, command), said(cell, f"{command} --json")) == ([words], [])
    assert said(cell, "capacity --vcpu 1") == ["0 more fit; there are no hosts yet"]


def test_place_and_explain_a_success_and_a_refusal(cell):
    cell.add_hosts(*(host(f"h{n}", {"rack": f"r{n}"}, vcpu=8, memory_mb=20480) for n in (1, 2)))
    vm = "--vcpu 4 --memory 16GiB --require 'rack != r9' --group db:anti-affinity:rack"

    assert said(cell, f"plan a {vm} --hosts")[-2:] == [
        "h1 fits: strategy 0.350",
        "h2 fits: strategy 0.350",
    ]
    assert said(cell, f"place a b {vm}") == ["Placed a on h1", "Placed b on h2"]
    assert {"rack != r9 rack = r1", "h1 0.350"} <= set(said(cell, "explain a"))

    refusal = said(cell, "place c --memory 8GiB", status=1)
    assert refusal[0] == "Refused c: no_capacity (retryable)"
    assert {"memory_mb 2", "h1 memory_mb needs 8 GiB, has 4 GiB"} <= set(refusal)
    assert "Remedy: fits with memory 4 GiB" in refusal
    assert said(cell, "explain c")[1:] == [
        "Project default asked to place c with memory 8 GiB",
        *refusal,
    ]
    assert said(cell, "plan c --memory 8GiB", status=1) == refusal

    [event] = printed(conductor(cell, "place --vcpu 1 --count 2 --json"))
    [explained] = printed(conductor(cell, f"explain {event['request_id']} --json"))
    assert (result(event), explained["outcome"]) == ("h1 h2", event)
    assert printed(conductor(cell, "events --json")) == cell.events()
    assert said(cell, "events")[0].endswith("placement.selected a -> h1, b -> h2")


def test_a_file_of_requests_is_summed_up_and_is_safe_to_place_again(cell, tmp_path):
    cell.add_hosts(*hosts(2, vcpu=3))
    bodies = [request(f"vm{n}", request_id=f"r{n}") for n in range(8)]
    file = tmp_path / "requests.jsonl"
    file.write_text("".join(json.dumps(body) + "\n" for body in bodies))

    summary = said(cell, f"place --file {file}", status=1)
    assert summary[:2] == ["Placed 6 VMs on 2 hosts", "Refused 2 requests: 2 no_capacity"]
    assert printed(conductor(cell, f"place --file {file} --json")) == cell.events()

    changed = conductor(cell, f"place --file {file} --vcpu 2")
    assert (changed.exit_code, used(cell)) == (1, {"h1": 3, "h2": 3})
    assert "Request r0 was submitted before with another body" in changed.stderr


def test_a_vms_life(cell):
    def row(line):
        return said(cell, line)[1]

    def claim(line):
        return said(cell, line)[-1].rpartition(" ")[2]

    cell.add_hosts(*hosts(3))
    first = claim("place vm --vcpu 1 --hold 600")
    assert row("instances") == "vm h1 held default vcpu 1"
    second = claim(f"retry vm --claim {first} --hold 600")
    assert row(f"confirm vm --claim {second}") == "vm h2 active default vcpu 1"

    move = claim("move vm --require 'host = h3'")
    assert row("instances --host h3") == "vm h2 -> h3 moving default vcpu 1"
    assert row(f"abort vm --claim {move}") == "vm h2 active default vcpu 1"
    resize = claim("resize vm --vcpu 2 --require 'host = h2'")
    assert row("instances vm") == "vm h2 moving default vcpu 1 -> vcpu 2"
    [vm] = printed(conductor(cell, f"confirm vm --claim {resize} --json"))
    assert (vm["state"], vm["resources"]) == ("active", {"vcpu": 2})

    assert said(cell, "release vm") == said(cell, "release vm") == ["vm now holds nothing"]
    said(cell, "place pinned --vcpu 1 --require 'host = h1'")
    assert said(cell, "retry pinned", status=1)[-1] == "Nothing is held now for pinned"
    assert set(used(cell).values()) == {0}


def test_a_request_that_waits_is_listed_and_can_be_cancelled(cell):
    cell.add_hosts(host("h1", vcpu=1))
    placed = ask(cell, "holder")["request_id"]
    done = conductor(cell, "place vm --vcpu 1 --wait 600 --timeout 0 --request-id r1")
    assert done.exit_code == 1
    assert "Request r1 has no outcome yet" in done.stderr

    wait_until(lambda: said(cell, "pending")[-1].startswith("no_capacity: Not enough vcpu"))
    assert said(cell, "cancel r1") == ["Cancelled r1"]
    assert said(cell, f"cancel {placed}", status=1) == ["Too late: holder -> h1"]
    assert result(*printed(conductor(cell, f"cancel {park(cell, 'vm')} --json"))) == "cancelled"


def test_hosts_are_listed_and_cordoned_all_or_none(start_cell):
    cell = start_cell(workers=0)
    cell.client.put_pool({"name": "nfs", "inventory": {"disk_gb": 100}})
    cell.add_hosts(host("h1", {"zone": "a"}, ["nfs"]), host("h2"))
    adopt(cell, "vm", "h1", {"vcpu": 2, "disk_gb": 5})

    said(cell, "cordon h2 h9", status=1)
    assert said(cell, "cordon h1 --reason fan") == ["h1 is cordoned (fan)"]
    assert said(cell, "hosts")[1:] == ["h1 cordoned (fan) 1 2/8", "h2 ready 0 0/8"]
    assert said(cell, "hosts h1")[-3:] == ["zone a", "pools nfs", "source files"]
    assert said(cell, "pools") == ["Pool disk", "nfs 5/100 GiB"]
    assert printed(conductor(cell, "uncordon h1 --json"))[0]["state"] == "ready"
    assert printed(conductor(cell, "hosts --json")) == list(cell.client.items("hosts"))


def test_setting_one_limit_keeps_the_others_and_a_misspelt_one_is_pointed_out(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1", vcpu=8, memory_mb=1))
    said(cell, "quota ci vcpu=8 instances=2")

    done = conductor(cell, "quota ci memory=16")
    assert "the nearest is memory_mb" in done.stderr
    [quota] = printed(conductor(cell, "quota ci memory=none memory_mb=16GiB --json"))
    assert quota["limits"] == {"vcpu": 8, "instances": 2, "memory_mb": 16384}
    said(cell, "quota other vcpu=1")
    assert said(cell, "quota ci --delete") == ["Project ci has no quota any more"]
    assert [each["project"] for each in cell.client.items("quotas")] == ["other"]


def test_a_quota_takes_the_names_that_a_csv_does_unless_a_resource_has_one(start_cell):
    cell = start_cell(workers=0)

    def limits(pairs):
        return printed(conductor(cell, f"quota ci {pairs} --json"))[0]["limits"]

    assert limits("memory_gb=10") == {"memory_mb": 10240}
    cell.add_hosts(host("h1", vcpu=8, memory_mb=1, cpus=4))
    assert limits("ram_gb=512MiB disk_tb=1.5") == {"memory_mb": 512, "disk_gb": 1536}
    assert limits("memory_gb=none disk_gb=none vcpus=2 cpus=3") == {"vcpu": 2, "cpus": 3}


def test_a_users_text_is_neither_markup_nor_a_terminal_command(cell):
    cell.add_hosts(host("[red]h1", {"note": "\x1b[2Jgone"}))
    assert said(cell, "place '[bold]vm' --vcpu 1") == ["Placed [bold]vm on [red]h1"]
    assert said(cell, "hosts '[red]h1'")[-2] == r'note "\u001b[2Jgone"'
