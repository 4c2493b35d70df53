"""One private Nomad server, with no client.

Ready nodes are registered through its RPC, and each host's load is a reservation. In a round, jobs
of one allocation are submitted while its evaluation broker is paused, which is then resumed. Time
runs from the creation of the first allocation to that of the last.
"""

import socket
import time
from functools import partial
from itertools import count
from statistics import mean
from uuid import uuid4

import httpx
import msgpack

from tests.benchmarks.peers import common
from tests.benchmarks.peers.common import LONGEST_S, LOOPBACK, Round, call, in_parallel, post_all
from tests.support.servers import free_port, wait_until

_MHZ_PER_VCPU = 1000
_NOMAD_RPC = b"\x01"
"""A connection's first byte, which selects the protocol."""


class Nomad:
    def __init__(self, stack, programs, folder, hosts):
        """Its server runs until the stack unwinds."""
        self._numbers = count()
        http, rpc, serf, consul = (free_port() for _ in range(4))
        # It always looks for Consul, so it is given a port of ours on which nothing listens.
        stack.enter_context(socket.socket()).bind((LOOPBACK, consul))
        (folder / "config.hcl").write_text(f"""
            data_dir = "{folder}/data"
            bind_addr = "{LOOPBACK}"
            log_level = "WARN"
            disable_update_check = true
            ports {{ http = {http}, rpc = {rpc}, serf = {serf} }}
            advertise {{ http = "{LOOPBACK}", rpc = "{LOOPBACK}", serf = "{LOOPBACK}" }}
            consul {{ address = "{LOOPBACK}:{consul}", auto_advertise = false,
                      server_auto_join = false, client_auto_join = false }}
            server {{ enabled = true, bootstrap_expect = 1, min_heartbeat_ttl = "1h",
                      client_introduction {{ enforcement = "none" }} }}
            """)
        flags = f"agent -config={folder}/config.hcl"
        stack.callback(common.start(programs / "nomad", flags, folder).stop)
        url = f"http://{LOOPBACK}:{http}/v1"
        self._api = api = stack.enter_context(
            httpx.Client(base_url=url, timeout=60, trust_env=False)
        )
        wait_until(
            lambda: call(api, "operator/keyring/keys").json() and self._pause(True),
            120,
            "Nomad",
            (OSError, httpx.TransportError),
        )
        in_parallel(partial(_register, rpc), [_node(*host) for host in common.fleet(hosts)])
        assert sum(node["Status"] == "ready" for node in call(api, "nodes").json()) == hosts

    def place(self, requests):
        jobs = {f"vm{next(self._numbers)}": size for size in common.sizes(requests)}
        self._pause(True)
        post_all(self._api, "jobs", [_job(name, size) for name, size in jobs.items()])
        assert not self._allocations(jobs)
        self._pause(False)

        def all_placed():
            # Listing them is costly, so that waits until they have stopped changing.
            before = self._last_change()
            time.sleep(1)
            found = self._allocations(jobs) if self._last_change() == before else []
            return len({each["JobID"] for each in found}) == requests and found

        placed = wait_until(all_placed, LONGEST_S)
        times = [each["CreateTime"] / 1e9 for each in placed]
        sample = (call(self._api, f"allocation/{each['ID']}").json() for each in placed[:50])
        scored = mean(each["Metrics"]["NodesEvaluated"] for each in sample)
        return Round((len(times) - 1) / (max(times) - min(times)), scored)

    def _pause(self, paused):
        settings = {"PauseEvalBroker": paused, "SchedulerAlgorithm": "spread"}
        return call(self._api, "operator/scheduler/configuration", settings)

    def _last_change(self):
        return call(self._api, "allocations?per_page=1").headers["X-Nomad-Index"]

    def _allocations(self, jobs):
        found = call(self._api, "allocations?task_states=false").json()
        return [each for each in found if each["JobID"] in jobs]


def _register(port, nodes):
    with socket.create_connection((LOOPBACK, port), timeout=60) as link:
        link.sendall(_NOMAD_RPC)
        replies = msgpack.Unpacker(link.makefile("rb", buffering=0), raw=True)
        for number, node in enumerate(nodes):
            head = {"ServiceMethod": "Node.Register", "Seq": number}
            link.sendall(msgpack.packb(head) + msgpack.packb({"Region": "global", "Node": node}))
            header, _ = next(replies), next(replies)
            assert not header[b"Error"], header


def _resources(size):
    return {
        "Cpu": {"CpuShares": size[0] * _MHZ_PER_VCPU},
        "Memory": {"MemoryMB": size[1]},
        "Disk": {"DiskMB": size[2] * 1024},
    }


def _node(name, size, used):
    total = _resources(size)
    total["Cpu"]["TotalCpuCores"] = size[0] // 4
    total["Networks"] = [{"Mode": "host", "Device": "lo", "IP": LOOPBACK, "MBits": 1000}]
    return {
        "ID": str(uuid4()),
        "SecretID": str(uuid4()),
        "Name": name,
        "Datacenter": "dc1",
        "NodePool": "default",
        "Status": "ready",
        "Attributes": {"kernel.name": "linux"},
        "Drivers": {"qemu": {"Detected": True, "Healthy": True}},
        "NodeResources": total,
        "ReservedResources": _resources(used),
    }


def _job(name, size):
    resources = {"CPU": size[0] * _MHZ_PER_VCPU, "MemoryMB": size[1]}
    group = {
        "Name": "vm",
        "Count": 1,
        "Tasks": [{"Name": "vm", "Driver": "qemu", "Resources": resources}],
        "EphemeralDisk": {"SizeMB": size[2] * 1024},
        "Update": {"MaxParallel": 0},  # no deployment to track
    }
    return {"Job": {"ID": name, "Type": "service", "TaskGroups": [group]}}
