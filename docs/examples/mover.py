"""Carry out the moves that operations claim, and confirm or abort each.

    python mover.py COMMAND...

The command is given the cause (`drain`, `evacuation` or `rebalance`), the instance ID, the old host
and the new one. It exits 0 once the VM runs on the new host, and must be safe to run twice.
"""

import subprocess
import sys

from conductor import ApiError, Client, Subscriber
from scheduler_worker.contract import Selected, Selection

OPERATIONS = ("drain", "evacuation", "rebalance")


def carry_out(client: Client, event: Selected, move: Selection, command: list[str]) -> None:
    name, claim = move.instance_id, str(event.request_id)
    # An event can come twice, or after its move was cancelled.
    vm = client.instance(name)
    if vm.state != "moving" or vm.claim != claim:
        return
    words = [event.cause, name, str(move.from_host), move.host]
    has_arrived = subprocess.run([*command, *words]).returncode == 0
    (client.confirm if has_arrived else client.abort)(name, claim)
    print(f"{name} to {move.host}: {'confirmed' if has_arrived else 'aborted'}", flush=True)


def main(command: list[str]) -> None:
    with Client(retry_s=600) as client, Subscriber("mover", "placement.selected") as events:
        print("Waiting for moves", flush=True)
        for event in events:
            # Whoever asks for a move in a request of their own also carries it out.
            if isinstance(event, Selected) and event.cause in OPERATIONS:
                for move in event.selections:
                    try:
                        carry_out(client, event, move, command)
                    except ApiError as error:
                        if error.status not in (404, 409):  # released or cancelled meanwhile
                            raise
                        print(error, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
