"""`conductor agent` against a cell, on libvirt's test driver and never a hypervisor."""

import signal
import subprocess
import sys
import threading

import pytest

from conductor import ApiError, Client
from conductor.clouds.libvirt import machine
from conductor.clouds.libvirt.agent import Agent, Reading
from conductor.clouds.libvirt.hosts import Offer
from tests.support import kvm
from tests.support.cells import ThreadCell
from tests.support.servers import wait_until
from tests.support.shorthand import adopt, ask, conductor, findings, host, printed, result

pytest.importorskip("libvirt", reason="needs the extra vm-scheduler[libvirt]")

POOL = """<pool type='dir'><name>vms</name><target><path>/vms</path></target>
  <volume type='file'><name>db.img</name><capacity unit='GiB'>20</capacity><target/></volume>
</pool>"""
SHUT_OFF = "<runstate xmlns='http://libvirt.org/schemas/domain/test/1.0'>5</runstate>"


@pytest.fixture
def node(tmp_path):
    """Writes the test driver's file, and gives its URI."""

    def write(*parts):
        cpu = "<nodes>1</nodes><sockets>1</sockets><cores>4</cores><threads>2</threads>"
        own = f"<cpu>{cpu}<active>8</active></cpu><memory>{16 * kvm.GIB_KB}</memory>"
        (tmp_path / "node.xml").write_text(f"<node>{own}{''.join(parts)}</node>")
        return f"test://{tmp_path}/node.xml"

    return write


def agent(client, uri):
    def read():
        return Reading.of(machine.read(uri, None, False), Offer(name="kvm", heartbeat_s=600), False)

    return Agent(client, "kvm", read, patience_s=60)


def test_a_host_joins_with_its_own_token_and_takes_a_pinned_vm(start_cell):
    tokens = [{"token": "o" * 16, "role": "operator"}]
    cell = start_cell(tokens=[*tokens, {"token": "a" * 16, "role": "agent", "host": "kvm"}])
    words = "agent --connect test:///default --name kvm --dedicated-cpus 12-15 --url"
    command = [sys.executable, "-m", "conductor", *words.split(), cell.url]
    env = cell.env | {"SCHEDULER_TOKEN": "a" * 16}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = [process.stderr.readline() for _ in range(2)]
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert ["--adopt" in log[0], "the host is healthy" in log[1]] == [True, True]
    with Client(cell.url, "o" * 16) as cell.client:
        event = ask(cell, "fw", resources={"pcpu": 4, "memory_mb": 512}, numa={})
        assert event["selections"][0]["numa"][0]["cpus"] == [12, 13, 14, 15]
        assert ("unknown_vm", "test") in findings(cell, grace_s=0)


def test_a_refused_token_ends_it(start_cell):
    cell = start_cell(0, tokens=[{"token": "a" * 16, "role": "agent", "host": "other"}])
    with Client(cell.url, "a" * 16) as client, pytest.raises(ApiError, match="its own host"):
        agent(client, "test:///default").beat()


def test_without_libvirt_the_host_is_unhealthy_and_keeps_its_vms(cell, node, tmp_path):
    ours = agent(cell.client, node(kvm.domain("db")))
    ours.beat()
    adopt(cell, "db", "kvm")
    (tmp_path / "node.xml").unlink()
    ours.beat()
    status = cell.client.host("kvm")
    assert (status.state, status.healthy) == ("stale", False)
    assert status.health_reason.startswith("cannot read libvirt: ")
    assert result(ask(cell, "web")) == "hosts_unavailable"
    assert findings(cell, grace_s=0) == []
    node(kvm.domain("db"))
    ours.beat()
    assert result(ask(cell, "web")) == "kvm"


def test_a_libvirt_that_hangs_is_asked_once_and_reported(cell):
    asked, answer = [], threading.Event()
    cell.add_hosts(host("kvm"))
    ours = Agent(cell.client, "kvm", lambda: (asked.append(1), answer.wait()), patience_s=0)
    ours.beat()
    ours.beat()
    answer.set()
    wait_until(lambda: asked, what="the call")
    assert (cell.client.host("kvm").health_reason, asked) == ("libvirt does not answer", [1])


def test_it_outlasts_a_conductor_that_is_away(redis_server, node):
    with ThreadCell(redis_server.url) as cell:
        ours = agent(cell.client, node())
        ours.beat()
        cell.start(0)
        ours.beat()
        assert cell.client.host("kvm").state == "ready"


def test_a_removed_host_is_defined_again_and_an_operators_edits_stay(cell, node):
    ours = agent(cell.client, node())
    ours.beat()
    cell.client.remove_host("kvm")
    ours.beat()
    cell.client.patch_host("kvm", {"attributes": {"rack": "r1"}})
    agent(cell.client, "test:///default").beat()
    status = cell.client.host("kvm")
    assert (status.attributes["rack"], status.capacity["vcpu"]) == ("r1", 16)


def test_domains_are_adopted_with_their_devices_and_disks(cell, node):
    db = kvm.domain("db", buses=[2], disk="/vms/db.img")
    uri = node(POOL, kvm.pci(1), kvm.pci(2), db, kvm.domain("old", more=SHUT_OFF))
    line = f"agent --connect {uri} --name kvm --device 10DE:1EB8 --storage-pool vms --adopt"
    assert conductor(cell, line).stdout == "Defined kvm, and adopted 1 of 1 domain\n"
    used = {"vcpu": 2, "memory_mb": 2048, "disk_gb": 20, "gpu": 1}
    assert cell.client.host("kvm").used == used
    [selection] = ask(cell, "ml", resources={"gpu": 1})["selections"]
    assert selection["devices"][0]["id"] == "0000:01:00.0"
    assert "adopted 1 of 2 domains" in conductor(cell, f"{line} --stopped").stdout


def test_a_namesake_on_another_host_is_left_where_it_is(cell):
    cell.add_hosts(host("other"))
    adopt(cell, "test", "other")
    line = "agent --connect test:///default --name kvm --adopt"
    done = conductor(cell, line)
    assert (done.exit_code, cell.client.instance("test").host) == (1, "other")
    assert "--uuids" in done.stderr
    assert conductor(cell, f"{line} --uuids").exit_code == 0
    assert cell.client.instance("6695eb01-f6a4-8304-79aa-97f2502e193f").host == "kvm"


def test_a_dry_run_prints_a_fleet(node, tmp_path):
    done = conductor(None, f"agent --connect {node(kvm.domain('db'))} --name kvm --dry-run")
    (tmp_path / "fleet.jsonl").write_text(done.stdout)
    plans = (f"plan vm --vcpu {n} --json --fleet {tmp_path}/fleet.jsonl" for n in (6, 7))
    outcomes = [printed(conductor(None, line))[0]["outcome"] for line in plans]
    assert list(map(result, outcomes)) == ["kvm", "no_capacity"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--device nvidia", 2, "--device takes VENDOR:PRODUCT or a PCI address, not 'nvidia'"),
        ("--dedicated-cpus 9-4", 2, "--dedicated-cpus takes numbers"),
        ("--device 10de:0000", 0, "Warning: libvirt lists no device 10de:0000"),
        ("--storage-pool none", 1, "cannot read libvirt: Storage pool not found"),
    ],
)
def test_a_mistake_is_named(flags, status, message):
    done = conductor(None, f"agent --connect test:///default --dry-run {flags}")
    assert (done.exit_code, message in " ".join(done.stderr.split())) == (status, True)
