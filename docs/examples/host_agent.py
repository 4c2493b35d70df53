"""Register this machine as a host, then report its free disk and its VMs until stopped.

    python host_agent.py NAME COMMAND...

The command prints the IDs of the VMs on this machine, one to a line.
"""

import os
import shutil
import subprocess
import sys
import time

from conductor import ApiError, Client
from scheduler_worker.contract import Host, Inventory

EVERY_S = 20
DISK = "/"
MIB, GIB = 2**20, 2**30


def this_machine(name: str) -> Host:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    inventory = {
        "vcpu": Inventory(total=os.cpu_count() or 1, ratio=4),
        "memory_mb": Inventory(total=memory // MIB, reserved=512),
        "disk_gb": Inventory(total=shutil.disk_usage(DISK).total // GIB, min_free=1),
    }
    # Stale only after it misses two reports.
    return Host(name=name, inventory=inventory, heartbeat_s=3 * EVERY_S)


def report(client: Client, name: str, instances: list[str]) -> None:
    free = {"disk_gb": shutil.disk_usage(DISK).free // GIB}
    try:
        client.heartbeat(name, free, instances)
    except ApiError as error:
        if error.status != 404:
            raise
        # Only a host that is missing is defined, so that an operator's changes to it stay.
        client.put_host(this_machine(name))
        client.heartbeat(name, free, instances)


def main(name: str, command: list[str]) -> None:
    with Client(retry_s=EVERY_S) as client:
        while True:
            listing = subprocess.check_output(command, text=True)
            try:
                report(client, name, [line for line in listing.splitlines() if line])
            except ApiError as error:
                if error.status and error.status < 500:
                    sys.exit(f"The conductor refused: {error}")
                print(f"Not reported: {error}", file=sys.stderr)
            time.sleep(EVERY_S)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
