"""Real Redis and RabbitMQ servers, on free loopback ports, that die with the test run.

The programs are the first on PATH, so put another build's folder first to test on that.
"""

import os
import random
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import redis
from kombu import Connection

from conductor.local.children import Child, claim_port
from conductor.local.stack import redis_command

_given_out = set()
_lane = int(os.environ.get("PYTEST_XDIST_WORKER", "gw7").removeprefix("gw"))


def use_port_lane(number):
    """For a process that starts servers side by side with others, outside pytest."""
    global _lane
    _lane = number


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it meanwhile.

    Each parallel test process draws from a range of its own.
    """
    while True:
        port = 12_000 + 2500 * (_lane % 8) + random.SystemRandom().randrange(2500)
        try:
            if port not in _given_out:
                _given_out.add(claim_port(port))
                return port
        except OSError:
            continue


def wait_until(condition, timeout=60, what=None, ignoring=()):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if found := condition():
                return found
        except ignoring:
            if time.monotonic() > deadline:
                raise
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out waiting for {what or condition}")
        time.sleep(0.02)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    child = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self.child.process.pid

    def stop(self):
        self.child.stop()

    def kill(self):
        self.child.process.kill()
        self.stop()


class RedisServer(Server):
    """With an append-only file. `options` are further words for its command line."""

    def __init__(self, folder, *options):
        self.folder, self.options, self.port = Path(folder), options, free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, socket_timeout=30)

    def start(self):
        command = [*redis_command(self.port, self.folder), *map(str, self.options)]
        self.child = Child(command, log=self.folder / "redis.log")
        wait_until(self._answers, what="Redis", ignoring=redis.ConnectionError)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True


class Epmd(Server):
    """Erlang's name server. The nodes that share one can form a cluster."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        cookie = self.folder / ".erlang.cookie"
        cookie.write_text(secrets.token_hex())
        cookie.chmod(0o600)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.port),
        }

    def start(self):
        self.child = Child(["epmd"], self.env, self.folder / "epmd.log")
        wait_until(lambda: accepts(self.port), what="epmd")


class RabbitServer(Server):
    """One node. `config` is further lines for its rabbitmq.conf; `epmd` is its cluster's."""

    def __init__(self, folder, config="", epmd=None):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self.node = f"test{self.port}@localhost"
        self._epmd, self._is_alone = epmd or Epmd(folder), not epmd
        self._dist_port = free_port()
        listener = f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
        (self.folder / "rabbitmq.conf").write_text(listener + config)
        (self.folder / "plugins").write_text("[].")
        (self.folder / "env.conf").write_text("")

    def start(self):
        folder = self.folder
        env = self._epmd.env | {
            "RABBITMQ_DIST_PORT": str(self._dist_port),
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "db"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            # With this set, the start script becomes the server instead of watching over it.
            "RUNNING_UNDER_SYSTEMD": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false "
            "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        if self._is_alone:
            self._epmd.start()
        self.child = Child([_rabbitmq_server()], env, folder / "server.log")
        wait_until(self._answers, 120, "RabbitMQ", ignoring=Exception)

    def stop(self):
        super().stop()
        if self._is_alone:
            self._epmd.stop()

    def call(self, module, function, arguments):
        """What an Erlang function gives on this node, as text. rabbitmqctl is ten times slower."""
        call = f"rpc:call('{self.node}', {module}, {function}, [{arguments}], 20000)"
        command = ["erl", "-noshell", "-sname", f"ask{free_port()}@localhost", "-hidden"]
        command += ["-start_epmd", "false", "-dist_listen", "false", "+sbwt", "none"]
        command += ["-eval", f'io:format("~p", [{call}]), halt().']
        done = subprocess.run(
            command, env=self._epmd.env, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0 and "badrpc" not in done.stdout, done
        return done.stdout

    @contextmanager
    def memory_alarm(self):
        alarm = f"{{resource_limit, memory, '{self.node}'}}"
        self.call("rabbit_alarm", "set_alarm", f"{{{alarm}, []}}")
        try:
            yield
        finally:
            self.call("rabbit_alarm", "clear_alarm", alarm)

    def _answers(self):
        with Connection(self.url) as connection:
            return connection.ensure_connection(max_retries=0)


def _rabbitmq_server():
    """The first on PATH. Debian's is a wrapper that switches user, with the server beside it."""
    found = shutil.which("rabbitmq-server")
    assert found, "RabbitMQ is not installed; `make test` installs it"
    return str(Path(found).resolve().with_name("rabbitmq-server"))
