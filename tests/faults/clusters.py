"""Servers that outlive the loss of one of them: Redis under Sentinel, and a RabbitMQ cluster."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import redis

from conductor.local.children import Child
from conductor.local.stack import redis_command
from tests.faults.relay import Relay
from tests.support.servers import Epmd, RabbitServer, RedisServer, wait_until


class Sentinel(RedisServer):
    def __init__(self, folder, primary_port):
        super().__init__(folder)
        self.url = f"sentinel://127.0.0.1:{self.port}/0"
        self.config = self.folder / "sentinel.conf"
        self.config.write_text(
            f"bind 127.0.0.1\nport {self.port}\ndir {self.folder}\n"
            f"sentinel monitor mymaster 127.0.0.1 {primary_port} 1\n"
            # Longer than a busy machine holds up a relay, or a primary that works is replaced.
            "sentinel down-after-milliseconds mymaster 4000\n"
            "sentinel failover-timeout mymaster 8000\n"
        )

    def start(self):
        program = redis_command(self.port, self.folder)[0]
        self.child = Child([program, str(self.config), "--sentinel"], log=self.folder / "log")
        wait_until(self._answers, what="Sentinel", ignoring=redis.ConnectionError)


class ReplicatedRedis(ExitStack):
    """A primary, two replicas and a Sentinel. All traffic to a Redis goes through its `relay`."""

    def __init__(self, folder):
        super().__init__()
        self.servers = [RedisServer(folder / f"redis-{n}") for n in range(3)]
        for server in self.servers:
            server.relay = self.enter_context(Relay(server))
        self.sentinel = Sentinel(folder / "sentinel", self.servers[0].relay.port)
        self.url = self.sentinel.url

    def __enter__(self):
        for server in self.servers:
            self.start(server, self.servers[0])
            self.callback(server.stop)
        wait_until(lambda: self._has_replicas(self.servers[0]), what="the replicas")
        self.enter_context(self.sentinel)
        self.wait_until_whole()
        return self

    @property
    def primary(self):
        port = self.sentinel.client.sentinel_masters()["mymaster"]["port"]
        return next(server for server in self.servers if server.relay.port == port)

    @property
    def replicas(self):
        primary = self.primary
        return [server for server in self.servers if server is not primary]

    def start(self, server, primary):
        server.options = ["--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1]
        server.options += ["--replica-announce-port", server.relay.port]
        if server is not primary:
            server.options += ["--replicaof", "127.0.0.1", primary.relay.port]
        server.start()

    def wait_for_successor(self, old):
        """Until another is the primary, and the third follows it."""

        def successor():
            new = self.primary
            return new is not old and self._has_replicas(new, 1) and new

        return wait_until(successor, what="a failover")

    def wait_until_whole(self):
        """Until Sentinel could promote either replica."""

        def is_whole():
            client = self.sentinel.client
            known = client.sentinel_slaves("mymaster")
            states = [(each["flags"], each["master-link-status"]) for each in known]
            settled = client.sentinel_masters()["mymaster"]["flags"] == "master"
            return settled and states == [("slave", "ok")] * 2 and self._has_replicas(self.primary)

        wait_until(is_whole, what="two replicas")

    @staticmethod
    def _has_replicas(server, count=2):
        return server.client.incr("probe") and server.client.wait(count, 100) >= count


class RabbitCluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._epmd = Epmd(folder)
        self.nodes = [RabbitServer(folder / f"rabbit-{n}", epmd=self._epmd) for n in range(3)]
        self.url = ";".join(node.url for node in self.nodes)
        peers = "".join(
            f"cluster_formation.classic_config.nodes.{n} = {node.node}\n"
            for n, node in enumerate(self.nodes, 1)
        )
        for node in self.nodes:
            with (node.folder / "rabbitmq.conf").open("a") as config:
                config.write(f"cluster_formation.peer_discovery_backend = classic_config\n{peers}")

    def __enter__(self):
        self.enter_context(self._epmd)
        with ThreadPoolExecutor() as threads:
            for node in threads.map(RabbitServer.__enter__, self.nodes):
                self.callback(node.kill)
        running = self.nodes[0].call("rabbit_nodes", "all_running", "")
        assert all(node.node in running for node in self.nodes), running
        return self

    def leader(self, queue):
        """The node that leads a quorum queue, which must have a member on every node."""
        asked = self.nodes[0]
        found = asked.call("ra", "members", f"{{'%2F_{queue}', '{asked.node}'}}")
        *members, leader = re.findall(r"test\d+@localhost", found)
        assert len(members) == len(self.nodes), found
        return next(node for node in self.nodes if node.node == leader)
