"""What driving kube-scheduler and driving Nomad have in common."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from conductor.local.children import Child
from scheduler_worker.contract import Host
from tests.benchmarks import workload

LOOPBACK = "127.0.0.1"
LONGEST_S = 600
_CLIENTS = 16


class Round(NamedTuple):
    per_s: float
    hosts_scored: float


def fleet(count):
    """Each host's name, capacity and usage, in the order of `workload.RESOURCES`."""
    hosts, usage = workload.hosts_and_usage(count)
    for host in map(Host.model_validate, hosts):
        capacity = [host.inventory[each].capacity_milli // 1000 for each in workload.RESOURCES]
        yield host.name, capacity, list(usage[host.name].values())


def sizes(count):
    return [list(request["resources"].values()) for request in workload.plain(count)]


def start(program, flags, folder):
    """With an empty environment, so that it finds no cluster or proxy of the user's."""
    log = folder / f"{program.name}.log"
    log.write_text("")
    return Child([str(program), *flags.split()], {}, log)


def call(client, path, body=None):
    reply = client.get(path) if body is None else client.post(path, json=body)
    if not reply.is_success:
        raise OSError(f"{path}: {reply.status_code} {reply.text[:300]}")
    return reply


def in_parallel(send, items):
    """`send` is given a share of the items."""
    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(send, (items[first::_CLIENTS] for first in range(_CLIENTS))))


def post_all(client, path, bodies):
    in_parallel(lambda share: [call(client, path, body) for body in share], bodies)


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path
