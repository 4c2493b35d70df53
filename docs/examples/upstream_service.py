"""Create a VM: place it, boot it, then confirm the claim or retry on another host.

    python upstream_service.py INSTANCE_ID COMMAND...

The command boots the VM. It is given the host and the instance ID, and exits 0 if the VM runs.
"""

import subprocess
import sys
from collections.abc import Callable

from conductor import Client
from scheduler_worker.contract import Failed, Instance, Request

HOLD_S = 300
"""Longer than a boot takes. If this process dies, the claim is freed after so long."""


def create(client: Client, instance_id: str, boot: Callable[[str], bool]) -> Instance | Failed:
    ids = [instance_id]
    request = Request(instance_ids=ids, resources={"vcpu": 1, "memory_mb": 512}, hold_s=HOLD_S)
    # The cell's `max_attempts` ends this loop, with a failure that holds nothing.
    while not isinstance(outcome := client.place(request), Failed):
        claim = str(outcome.request_id)
        if boot(outcome.selections[0].host):
            return client.confirm(instance_id, claim)
        request = Request(instance_ids=ids, action="retry", claim=claim, hold_s=HOLD_S)
    return outcome


def main(instance_id: str, command: list[str]) -> None:
    def boot(host: str) -> bool:
        return subprocess.run([*command, host, instance_id]).returncode == 0

    with Client() as client:
        result = create(client, instance_id, boot)
    if isinstance(result, Failed):
        sys.exit(f"{instance_id} was refused ({result.reason}): {result.summary}")
    print(f"{instance_id} is {result.state} on {result.host}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
