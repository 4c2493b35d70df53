"""A Redis Cluster of three shards, and an operator's hands on it."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tests.support.servers import RedisServer, free_port, wait_until

SHARDS = 3


class Node(RedisServer):
    def __init__(self, folder, node_timeout_ms):
        self.bus_port = free_port()
        options = {
            "cluster-enabled": "yes",
            "cluster-port": self.bus_port,
            "cluster-node-timeout": node_timeout_ms,
            "cluster-require-full-coverage": "no",
            "cluster-allow-replica-migration": "no",
            "repl-diskless-sync-delay": 0,
            "repl-ping-replica-period": 1,
        }
        super().__init__(folder, *(w for name in options for w in (f"--{name}", options[name])))

    def ask(self, *words):
        return self.client.cluster(*words)

    @property
    def id(self):
        return self.ask("MYID").decode()

    @property
    def is_primary(self):
        return self.client.info("replication")["role"] == "master"


class RedisCluster(ExitStack):
    """`replicated` says how many of its shards, from the first, have a replica."""

    def __init__(self, folder, replicated=SHARDS, node_timeout_ms=3000):
        super().__init__()
        count = SHARDS + replicated
        self.nodes = [Node(folder / f"redis-{n}", node_timeout_ms) for n in range(count)]
        self.url = ";".join(f"cluster://127.0.0.1:{node.port}" for node in self.nodes[:SHARDS])

    def __enter__(self):
        for number, node in enumerate(self.nodes):
            self.enter_context(node)
            node.ask("SET-CONFIG-EPOCH", number + 1)
            if number < SHARDS:
                first, end = (REDIS_CLUSTER_HASH_SLOTS * n // SHARDS for n in (number, number + 1))
                node.ask("ADDSLOTSRANGE", first, end - 1)
            for other in self.nodes[:number]:
                node.ask("MEET", "127.0.0.1", other.port, other.bus_port)
        for primary, replica in zip(self.nodes, self.nodes[SHARDS:], strict=False):
            follow = partial(replica.ask, "REPLICATE", primary.id)
            wait_until(follow, what="the nodes to meet", ignoring=redis.ResponseError)
        self.wait_until_whole()
        return self

    def wait_until_whole(self):
        """Until all agree on who has which slots, and every replica could take over."""

        def view(node):
            known = node.ask("NODES").values()
            return sorted(
                (n["node_id"], n["flags"].removeprefix("myself,"), n["master_id"], n["slots"])
                for n in known
            )

        def is_whole():
            first, *others = map(view, self.nodes)
            links = [
                node.client.info("replication").get("master_link_status") for node in self.nodes
            ]
            return (
                all(each == first for each in others)
                and [flags for _, flags, _, _ in first].count("master") == SHARDS
                and links.count("up") == len(self.nodes) - SHARDS
                and all(node.ask("INFO")["cluster_state"] == "ok" for node in self.nodes)
            )

        wait_until(is_whole, 120, "a whole cluster")

    @property
    def primaries(self):
        return [node for node in self.nodes if node.is_primary]

    def owner(self, cell, without=None):
        """The primary that says that it has a cell's slot, if any does."""
        slot = key_slot(cell.encode())
        for node in self.nodes:
            own = node is not without and node.ask("NODES")[f"127.0.0.1:{node.port}"]
            if own and any(int(each[0]) <= slot <= int(each[-1]) for each in own["slots"]):
                return node
        return None

    def name_on(self, primary, prefix):
        """A name for a cell that is to lie on this shard."""
        return next(f"{prefix}{n}" for n in range(1000) if self.owner(f"{prefix}{n}") is primary)

    def kill_primary(self, cell):
        """It comes back as a replica of its successor."""
        old = self.owner(cell)
        old.kill()
        wait_until(lambda: self.owner(cell, without=old), what="a failover")
        old.start()
        wait_until(lambda: old.client.info().get("master_link_status") == "up", what="its return")

    def begin_move(self, cell, target):
        slot, source = key_slot(cell.encode()), self.owner(cell)
        target.ask("SETSLOT", slot, "IMPORTING", source.id)
        source.ask("SETSLOT", slot, "MIGRATING", target.id)

    def move_keys(self, cell, target, share=1):
        """Returns how many it moved."""
        slot, source = key_slot(cell.encode()), self.owner(cell)
        count = round(share * source.ask("COUNTKEYSINSLOT", slot))
        keys = source.ask("GETKEYSINSLOT", slot, count)
        for start in range(0, len(keys), 100):
            source.client.migrate("127.0.0.1", target.port, keys[start : start + 100], 0, 30_000)
        return len(keys)

    @contextmanager
    def half_moved(self, cell, target):
        """The steps of `redis-cli --cluster reshard`, with a halt in the middle."""
        source = self.owner(cell)
        self.begin_move(cell, target)
        self.move_keys(cell, target, 0.5)
        yield
        self.move_keys(cell, target)
        for node in dict.fromkeys([target, source, *self.primaries]):
            node.ask("SETSLOT", key_slot(cell.encode()), "NODE", target.id)
        self.wait_until_whole()

    def fix(self):
        program = shutil.which("redis-cli") or shutil.which("valkey-cli")
        command = [program, "--cluster", "fix", f"127.0.0.1:{self.primaries[0].port}"]
        done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout
        self.wait_until_whole()
