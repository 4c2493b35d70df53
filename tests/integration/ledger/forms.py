"""A cell's ledger as Redis commands, and as its readers see it."""

import json
from pathlib import Path

from conductor.api import views
from scheduler_worker.engine.state.allocation import HOST, POOL, PROJECT
from scheduler_worker.ledger import changes, history, instances, operations, owners, requests, site

FOLDER = Path(__file__).parent
CELL = "saved"
FOR_DECADES = 10**9
ALL = 1000
SAVED_BEFORE_MS = 1_735_776_000_000
"""The end of the day that the clock is set to for saving. An import logs changes of its own."""


def dump(client, path):
    """Plain commands, since DUMP's encoding differs between servers. A character is a byte."""
    with path.open("w", encoding="ascii") as output:
        for key in sorted(client.keys(f"{{{CELL}}}:*")):
            expiry = [["PEXPIRE", key, ttl]] if (ttl := client.pttl(key)) > 0 else []
            for command in (*_commands(client, key), *expiry):
                print(json.dumps(command, default=lambda raw: raw.decode("latin-1")), file=output)


def load(client, path):
    for line in path.read_text("ascii").splitlines():
        client.execute_command(*(str(word).encode("latin-1") for word in json.loads(line)))


def _commands(client, key):
    match client.type(key):
        case b"string":
            return [["SET", key, client.get(key)]]
        case b"hash":
            return [["HSET", key, *each] for each in sorted(client.hgetall(key).items())]
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            return [["ZADD", key, score, member] for member, score in members]
        case b"stream":
            return [
                ["XADD", key, entry, *(word for pair in fields.items() for word in pair)]
                for entry, fields in client.xrange(key)
            ]
    raise ValueError(f"{key} is of a type that cannot be saved")


def contents(ledger):
    """All that the API would tell, but for the two fields of a host that follow the clock."""
    hosts, pools, quotas = (
        list(map(views.owner, owners.page(ledger, k, None, ALL)[0])) for k in (HOST, POOL, PROJECT)
    )
    for host in hosts:
        del host["state"], host["penalised_until"]
    events, cursor = history.events_after(ledger, None, ALL)
    request_ids = sorted({event["request_id"] for event in events} - {None})
    instance_ids = sorted({name for event in events for name in event["instance_ids"]})
    statuses = requests.look_up(ledger, request_ids)
    return {
        "hosts": hosts,
        "pools": pools,
        "quotas": quotas,
        "instances": {
            n: views.instance(n, vm) for n, vm in instances.page(ledger, 0, ALL)[0].items()
        },
        "pending": [
            views.pending(*each) for each in requests.list_pending(ledger, 0, ALL)[0].items()
        ],
        "waiting_line": requests.waiting_line(ledger),
        "outcomes": {name: each.event for name, each in zip(request_ids, statuses, strict=True)},
        "explanations": {
            n: [views.explanation(entry, {}) for entry in history.about(ledger, n)]
            for n in request_ids + instance_ids
        },
        "site": site.read(ledger),
        "operations": [each.model_dump(mode="json") for each in operations.every(ledger)],
        "changes": list(changes.until(ledger, SAVED_BEFORE_MS)),
        "events": events,
        "cursor": cursor,
    }
