"""What the tests of faults share: a few records, and ways to look at a small cell."""

from contextlib import contextmanager

from conductor import Subscriber
from tests.support.checker import Record, check
from tests.support.servers import wait_until


def host(name="h1", vcpu=8):
    return {"name": name, "inventory": {"vcpu": vcpu}}


def request(name, vcpu=1, **fields):
    ids = {"request_id": name, "instance_ids": [f"vm-{name}"]}
    return {**ids, "resources": {"vcpu": vcpu}, **fields}


def subscriber(cell, **options):
    name, broker = cell.settings.cell, cell.settings.broker
    return Subscriber(f"{name}.upstream", broker_url=broker, cell=name, **options)


@contextmanager
def listening(cell):
    """Gives a function that returns all events heard so far, once there are this many."""
    heard = []

    def hear(count):
        def has_enough():
            for event in source.events(idle_s=0.1):
                heard.append(event.model_dump(mode="json", exclude_unset=True))
            return len({each["event_id"] for each in heard}) >= count

        wait_until(has_enough, what=f"{count} events")
        return heard

    with subscriber(cell) as source:
        yield hear


def findings(cell, hosts, requests, **seen):
    """Those of the checker and of the audit."""
    instances = list(cell.client.items("instances"))
    record = Record(hosts, requests=requests, events=cell.events(), instances=instances, **seen)
    return check(record) + cell.client.call("GET", "audit")["findings"]


def refusal(response):
    """The cause that a 503 gives."""
    assert (response.status_code, response.headers.get("Retry-After")) == (503, "1"), response.text
    return response.json()["detail"]
