"""A cell that the first release is running, taken over by this one."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from conductor import ApiError
from conductor.local.children import Child
from tests.support.cells import ThreadCell
from tests.support.commits import RELEASED, unpacked
from tests.support.servers import RedisServer, free_port, wait_until
from tests.support.shorthand import ask, findings, group, hosts, outcome, park, request, result

APART = [group("anti-affinity", max_per_domain=500)]

KILLED_HALFWAY = """
import signal
from scheduler_worker.ledger import Ledger
from scheduler_worker.runtime.settings import Settings

class Killed(Ledger):
    def run(self, *args):
        super().run(*args)
        signal.raise_signal(signal.SIGKILL)

Killed(Settings()).migrate()
"""


def stored(cell):
    client = cell.ledger.client
    return {key: client.dump(key) for key in client.keys(cell.ledger.key("*"))}


def test_a_migration_shuts_out_the_old_release_and_survives_being_killed(tmp_path):
    source = unpacked(RELEASED, tmp_path)
    with ExitStack() as stack:
        server = stack.enter_context(RedisServer(tmp_path / "redis"))
        cell = ThreadCell(server.url, resend_after_s=0.2)
        ledger, old_env = cell.ledger, cell.env | {"PYTHONPATH": str(source)}

        def start_old(name, *words):
            child = Child([sys.executable, "-Pm", *map(str, words)], old_env, tmp_path / name)
            stack.callback(child.stop)
            return child

        conductor = start_old("conductor.log", "conductor", "serve", "--port", cell.port)
        worker = start_old("worker.log", "scheduler_worker", "--metrics-port", free_port())
        cell.wait_ready()
        vm = {"resources": {"vcpu": 1}, "groups": APART}
        vms = [vm | {"instance_id": f"a-{n}", "host": f"h{n % 3 + 1}"} for n in range(1499)]
        cell.client.call("POST", "imports", body={"hosts": hosts(3, vcpu=999), "instances": vms})
        waiting = park(cell, "waits too", groups=APART)
        assert ledger.client.get(ledger.key("format")) == b"1"

        killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY], env=cell.env, check=False)
        assert killed.returncode == -signal.SIGKILL
        assert 0 < ledger.client.hlen(ledger.key("places:default/g")) < 1499
        before = stored(cell)

        with pytest.raises(ApiError, match="the ledger has the newer format 2"):
            cell.client.release("a-0")
        cell.publish(late := request("late"))
        wait_until(lambda: "the ledger has the newer format 2" in worker.log.read_text())
        newcomer = start_old("newcomer.log", "scheduler_worker", "--metrics-port", free_port())
        assert newcomer.process.wait(60) == 1
        assert "has format 2, and this release knows only 1: upgrade it" in newcomer.log.read_text()
        conductor.stop()
        worker.stop()
        assert stored(cell) == before

        with cell.start():
            assert findings(cell) == []
            assert outcome(cell, late["request_id"])["type"] == "placement.selected"
            cell.client.release("too")
            assert result(outcome(cell, waiting)) == "cancelled"
            assert ask(cell, "last", groups=APART)["type"] == "placement.selected"
            assert result(ask(cell, "one-too-many", groups=APART)) == "group_rule"
            assert not ledger.client.exists(*map(ledger.key, ("members:default/g", "requests_of")))
