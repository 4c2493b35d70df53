"""An information driver for oned's monitor: every host has 8 CPUs, 16 GiB, two nodes and a GPU.

It stands in for OpenNebula's dummy one, which leaves a daemon behind for each host.
"""

import base64
import sys
import time
import zlib

NODE = """
CORE = [ NODE_ID = {node}, ID = {node}0, CPUS = "{node}0,{node}1" ]
CORE = [ NODE_ID = {node}, ID = {node}2, CPUS = "{node}2,{node}3" ]
HUGEPAGE = [ NODE_ID = {node}, SIZE = 2048, PAGES = 512 ]
MEMORY_NODE = [ NODE_ID = {node}, TOTAL = 8388608, DISTANCE = "{node} {other}" ]
"""
REPORTS = {
    "SYSTEM_HOST": "HYPERVISOR = dummy\nTOTALCPU = 800\nTOTALMEMORY = 16777216\n"
    'PCI = [ ADDRESS = "0000:02:00:0", SHORT_ADDRESS = "02:00.0", DOMAIN = 0000, BUS = 02, '
    "SLOT = 00, FUNCTION = 0, VENDOR = 10de, DEVICE = 0863, CLASS = 0302 ]"
    + NODE.format(node=0, other=1)
    + NODE.format(node=1, other=0),
    "MONITOR_HOST": "USEDCPU = 100\nFREECPU = 700\nUSEDMEMORY = 0\nFREEMEMORY = 16777216\n",
    "BEACON_HOST": "",
}


def send(kind, host, text):
    payload = base64.b64encode(zlib.compress(text.encode())).decode()
    print(kind, "SUCCESS", host, int(time.time()), payload, flush=True)


for line in sys.stdin:
    kind, *rest = line.split()
    if kind == "INIT":
        send(kind, -1, "")
    elif kind == "FINALIZE":
        break
    elif kind == "START_MONITOR":
        for report, text in {kind: "", **REPORTS}.items():
            send(report, rest[1], text)
