"""A real oned on loopback, with dummy drivers, which can reach no other machine."""

import os
import re
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import fromstring
from xmlrpc.client import ServerProxy

from tests.clouds.opennebula.front_end import FrontEnd
from tests.support.servers import free_port, wait_until

SETTINGS = """
PORT = {port}
LISTEN_ADDRESS = "127.0.0.1"
HOSTNAME = "127.0.0.1"
MANAGER_TIMER = 1
SCHED_MAX_WND_TIME = 1
SCHED_MAX_WND_LENGTH = 100
DRS_INTERVAL = -1
IM_MAD = [ NAME = "monitord", EXECUTABLE = "onemonitord", ARGUMENTS = "-c monitord.conf" ]
VM_MAD = [ NAME = "dummy", EXECUTABLE = "one_vmm_dummy", TYPE = "xml" ]
TM_MAD = [ EXECUTABLE = "one_tm", ARGUMENTS = "-d dummy" ]
DATASTORE_MAD = [ EXECUTABLE = "one_datastore", ARGUMENTS = "-d dummy -s dummy" ]
MARKET_MAD = [ EXECUTABLE = "idle" ]
IPAM_MAD = [ EXECUTABLE = "one_ipam", ARGUMENTS = "-i dummy" ]
HM_MAD = [ EXECUTABLE = "idle" ]
AUTH_MAD = [ EXECUTABLE = "idle" ]
"""
MONITOR_SETTINGS = """
NETWORK = [ ADDRESS = "127.0.0.1", MONITOR_ADDRESS = "127.0.0.1", PORT = {port}, THREADS = 1 ]
IM_MAD = [ NAME = "dummy", EXECUTABLE = "hosts", THREADS = 0 ]
"""
IDLE = """#!/bin/sh
while read -r action rest; do
  case $action in INIT) echo "INIT SUCCESS - -" ;; FINALIZE) exit ;; esac
done
"""
RUNNING = ("3", "3")


class Oned(FrontEnd):
    def __init__(self, source, home):
        super().__init__(source, home)
        port, self._session = free_port(), f"oneadmin:{secrets.token_hex()}"
        shipped = (home / "etc/oned.conf").read_text()
        for name in re.findall(r"^(\w+) =", SETTINGS, re.MULTILINE):
            shipped = re.sub(rf"(?m)^{name} *= *(\[[^]]*\]|.*)", "", shipped)
        self.write("etc/oned.conf", shipped + SETTINGS.format(port=port))
        self.write("etc/monitord.conf", MONITOR_SETTINGS.format(port=free_port()))
        self.write("lib/mads/idle", IDLE)
        hosts = Path(__file__).with_name("hosts.py")
        self.write("lib/mads/hosts", f'#!/bin/sh\nexec "{sys.executable}" "{hosts}"\n')
        self.write("var/.one/one_auth", self._session)
        for folder in ("lock", "run", "vms", "datastores"):
            (home / "var" / folder).mkdir()
        self.environment["ONE_XMLRPC"] = f"http://127.0.0.1:{port}/RPC2"
        self._process = None

    def restart(self):
        self.stop()
        (self.home / "var/lock/.lock").unlink(missing_ok=True)
        with (self.home / "var/oned.out").open("a") as log:
            self._process = subprocess.Popen(
                [self.home / "bin/oned", "-f"],
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._answers, timeout=120, ignoring=OSError)

    def _answers(self):
        assert self._process.poll() is None, (self.home / "var/oned.log").read_text()[-1000:]
        return self.call("system.version")

    def stop(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def call(self, method, *arguments):
        with ServerProxy(self.environment["ONE_XMLRPC"]) as api:
            done, answer, *_ = getattr(api, f"one.{method}")(self._session, *arguments)
        assert done, answer
        return answer

    def show(self, kind, number):
        time.sleep(0.1)  # it is polled, and oned logs each call
        return fromstring(self.call(f"{kind}.info", number))

    def add_host(self, name, cluster):
        number = self.call("host.allocate", name, "dummy", "dummy", cluster)
        wait_until(lambda: self.show("host", number).findtext("HOST_SHARE/MAX_CPU") == "800")
        return number

    def add_datastore(self, name, cluster, template="TYPE = SYSTEM_DS"):
        number = self.call(
            "datastore.allocate", f"NAME = {name}\nTM_MAD = dummy\n{template}", cluster
        )
        wait_until(lambda: self.show("datastore", number).findtext("TOTAL_MB") != "0")
        return number

    def add_network(self, name, cluster, template):
        number = self.call(
            "vn.allocate", f"NAME = {name}\nVN_MAD = dummy\nBRIDGE = b\n{template}", cluster
        )
        wait_until(lambda: self.show("vn", number).findtext("STATE") == "1")
        return number

    def boot(self, *templates):
        """VMs that become pending together, in the order given."""
        sized = (t if "MEMORY" in t else f"CPU = 0.1\nMEMORY = 64\n{t}" for t in templates)
        numbers = [self.call("vm.allocate", template, True) for template in sized]
        for number in numbers:
            self.call("vm.action", "release", number)
        return numbers

    def running(self, number):
        """Wait until a VM runs and has no move ahead of it, and return it."""

        def settled():
            vm = self.show("vm", number)
            is_running = (vm.findtext("STATE"), vm.findtext("LCM_STATE")) == RUNNING
            return [vm] if is_running and vm.findtext("RESCHED") == "0" else None

        return wait_until(settled, timeout=120, what=f"VM {number} to run")[0]

    def host_of(self, number):
        return int(self.running(number).findall("HISTORY_RECORDS/HISTORY/HID")[-1].text)

    def reason(self, number):
        """Wait for a VM's SCHED_MESSAGE, and return it without its date."""
        path = "USER_TEMPLATE/SCHED_MESSAGE"
        message = wait_until(lambda: self.show("vm", number).findtext(path), timeout=120)
        return message.split(": ", 1)[1]

    def waiting(self):
        pending = fromstring(self.call("vmpool.info", -2, -1, -1, 1))
        return [int(vm.findtext("ID")) for vm in pending]
