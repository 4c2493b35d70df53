"""Ganeti's balancer, from Debian's `ganeti-htools`, on a generated cluster.

`--ignore-dynu` leaves it only memory and vCPUs to even out; by default it evens out VM counts too.
"""

import re
import resource
import subprocess
from tempfile import NamedTemporaryFile

from tests.benchmarks.moves.clusters import OVERCOMMIT, usage

_STEP = re.compile(r"^\s*\d+\. (\S+)\s+(\S+)\s+=> (\S+)", re.MULTILINE)


def rebalanced(cluster, max_moves):
    """Its moves, and the CPU seconds that it took."""
    with NamedTemporaryFile("w") as file:
        file.write(_as_text(cluster))
        file.flush()
        before = _cpu_seconds()
        command = ["hbal", "-t", file.name, "--ignore-dynu", f"--max-length={max_moves}"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    return _STEP.findall(done.stdout), _cpu_seconds() - before


def _cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _as_text(cluster):
    """Disks and spindles are zero, so that they play no part in the score."""
    used = usage(cluster)
    nodes = [
        f"{h['name']}|{h['memory_mb']}|0|{h['memory_mb'] - used[h['name']]['memory_mb']}"
        f"|1000000|1000000|{h['vcpu'] // OVERCOMMIT}|{'N' if index else 'M'}|g1|1||N|1|0|1.0"
        for index, h in enumerate(cluster["hosts"])
    ]
    vms = [
        f"{vm['name']}|{vm['memory_mb']}|0|{vm['vcpu']}|running|Y|{vm['host']}||rbd||0|-"
        for vm in cluster["vms"]
    ]
    policy = f"|1,1,0,0,0,0|1,1,0,0,0,0;1048576,256,1048576,16,8,12|rbd|{OVERCOMMIT}.0|32.0"
    sections = [["main|g1|preferred||"], nodes, vms, [], [policy, "main" + policy]]
    return "\n".join("".join(line + "\n" for line in section) for section in sections)
