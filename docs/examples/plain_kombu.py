"""Place a VM through the broker alone, with nothing of ours installed.

    python plain_kombu.py BROKER_URL CELL INSTANCE_ID

This reader's queue lasts only as long as the call. A service would keep a durable one.
"""

import sys
import uuid
from typing import Any

from kombu import Connection, Exchange, Queue


def place(broker_url: str, cell: str, instance_id: str) -> dict[str, Any]:
    request_id = f"req-{uuid.uuid4().hex}"
    request = {"request_id": request_id, "instance_ids": [instance_id], "resources": {"vcpu": 1}}
    exchange = Exchange(f"{cell}.placement.events", type="topic", durable=True)
    queue = Queue(request_id, exchange, "placement.*", exclusive=True)
    with Connection(broker_url) as connection:
        # Bound before the request is sent, or its event could be missed.
        events = connection.SimpleQueue(queue, no_ack=True, accept=["msgpack", "json"])
        try:
            connection.Producer().publish(
                request, routing_key=f"{cell}.placement.requests", serializer="msgpack"
            )
            while (event := events.get(timeout=60).payload)["request_id"] != request_id:
                pass
            return dict(event)
        finally:
            events.close()
            events.queue.delete()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(place(*sys.argv[1:]))
