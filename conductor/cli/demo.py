"""The main job on a built-in fleet, in about one screen."""

import random
import time
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from conductor.cli import decisions
from conductor.cli.output import progress, say
from conductor.cli.submitting import submit_all
from conductor.client import Client
from conductor.client.subscriber import Subscriber
from conductor.local.stack import Stack
from scheduler_worker.contract import Request
from scheduler_worker.contract.fields import Json

_WORKERS, _HOSTS, _VMS = 3, 52, 400
_SIZES = [(2, 4096), (4, 8192), (4, 16384), (8, 24576)]
_EVENTS_SHOWN = 3


def run_demo() -> bool:
    """Returns whether its checks passed."""
    with TemporaryDirectory() as folder, ExitStack() as running:
        with progress("Starting"):
            stack = running.enter_context(Stack(Path(folder), workers=_WORKERS, quiet=True))
        client = running.enter_context(Client(stack.url))
        subscriber = running.enter_context(Subscriber("demo", broker_url=stack.redis_url))
        say(f"Started a private Redis, a conductor and {_WORKERS} worker processes.")
        client.call("POST", "imports", body={"hosts": _fleet()})
        requests = _burst()
        _place(client, requests)
        events = _listen(subscriber, len(requests))
        _explain(client)
        return _check(client, requests, events)


def _fleet() -> list[Json]:
    return [
        {
            "name": f"h{number:02}",
            "inventory": {"vcpu": {"total": 32, "ratio": 2}, "memory_mb": 131072},
            "attributes": {"rack": f"r{number % 6}", "hypervisor": "kvm" if number % 4 else "xen"},
        }
        for number in range(1, _HOSTS + 1)
    ]


def _burst() -> list[Request]:
    chance, requests = random.Random(1), []
    for number in range(_VMS):
        vcpu, memory = chance.choice(_SIZES)
        body: Json = {"request_id": f"req-{number}", "instance_ids": [f"vm-{number}"]}
        body["resources"] = {"vcpu": vcpu, "memory_mb": memory}
        if number < 6:
            body["groups"] = [{"name": "db", "policy": "anti-affinity", "scope": "rack"}]
        requests.append(Request.model_validate(body))
    return requests


def _place(client: Client, requests: list[Request]) -> None:
    say()
    say(f"1. A burst of {len(requests)} requests for {_HOSTS} hosts", "bold")
    started = time.perf_counter()
    outcomes = [item["outcome"] for item in submit_all(client, requests, timeout=30)]
    seconds = time.perf_counter() - started
    per_host = Counter(s["host"] for o in outcomes if o for s in o.get("selections", ()))
    say(
        f"  {per_host.total()} placed in {seconds:.2f} s, "
        f"{min(per_host.values())} to {max(per_host.values())} on each of {len(per_host)} hosts"
    )


def _listen(subscriber: Subscriber, count: int) -> list[Json]:
    say()
    say("2. The events, as a subscriber received them from the broker", "bold")
    events = [event.model_dump() for event in islice(subscriber.events(idle_s=10), count)]
    for event in events[:_EVENTS_SHOWN]:
        say(f"  {event['type']}  {event['request_id']}  {decisions.one_line(event)}")
    say(f"  ... and {len(events) - _EVENTS_SHOWN} more")
    return events


def _explain(client: Client) -> None:
    say()
    say("3. A VM that does not fit: conductor explain vm-big", "bold")
    client.place(
        {
            "instance_ids": ["vm-big"],
            "resources": {"vcpu": 8, "memory_mb": 65536},
            "constraints": [{"attribute": "hypervisor", "op": "=", "value": "kvm"}],
        }
    )
    decisions.show(client.explain("vm-big")[0]["outcome"])


def _check(client: Client, requests: list[Request], events: list[Json]) -> bool:
    say()
    say("4. A check, by adding up the events", "bold")
    asked = {request.instance_ids[0]: request for request in requests}
    hosts = {host.name: host for host in client.hosts()}
    used: Counter[tuple[str, str]] = Counter()
    racks = []
    for selection in (each for event in events for each in event.get("selections", ())):
        request, host = asked[selection["instance_id"]], hosts[selection["host"]]
        used.update({(host.name, name): int(n) for name, n in request.resources.items()})
        racks += [host.attributes["rack"]] * len(request.groups)
    over = {name for (name, resource), n in used.items() if n > hosts[name].capacity[resource]}
    sound = not over and len(set(racks)) == len(racks) and len(events) == len(requests)
    say(
        f"  {len(over)} hosts are overcommitted; the {len(racks)} anti-affine VMs are in "
        f"{len(set(racks))} racks",
        "green" if sound else "red",
    )
    return sound
