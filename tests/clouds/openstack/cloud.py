"""A small, real Nova on loopback: Placement, the API, a conductor and a nova-compute per host."""

import configparser
import os
import signal
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from conductor.local.children import Child
from tests.support.servers import accepts, free_port

HOSTS = ("host1", "host2", "host3", "host4")
NUMA_HOST = "host4"
PINNABLE = {0: {32, 33, 34, 35, 36, 37}, 1: {38, 39, 40}}
"""That host's dedicated CPUs, by node."""
VCPUS = 32
PATIENCE_S = 600
"""For everything that should happen, so that a busy machine is slow and nothing worse."""

_ROOT = Path(__file__).resolve().parents[3]
_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,AggregateInstanceExtraSpecsFilter,NUMATopologyFilter,SiteFilter"
)


class Cloud:
    """The processes, without a scheduler. The folder keeps their settings, data and logs."""

    def __init__(self, folder, broker_url):
        self.folder, self.transport_url = Path(folder), broker_url.replace("amqp:", "rabbit:")
        self.config_file = self.folder / "nova.conf"
        self.ports = {name: free_port() for name in ("api", "placement", "stub")}
        self.children = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.children):
            self.kill(name)

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    @property
    def env(self):
        ours = ("OS_", "SCHEDULER_")
        kept = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        return {k: v for k, v in kept.items() if not k.lower().endswith("_proxy")} | {
            "HOME": str(self.folder),
            "PYTHONPATH": str(_ROOT),
            "OS_NOVA_CONFIG_DIR": str(self.folder),
            "OS_PLACEMENT_CONFIG_DIR": str(self.folder),
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
        }

    def start(self):
        self.start_databases(_FILTERS)
        self.start_role("stub", self.ports["stub"])
        self.start_role("api", self.ports["api"])
        self.start_role("conductor")
        self.until("nova-conductor", lambda: self.count("services", "binary = 'nova-conductor'"))
        for host in HOSTS:
            self.start_host(host)
        self.until("nova-api", lambda: accepts(self.ports["api"]))
        self.until("the hosts", lambda: self.count("compute_nodes", "1") == len(HOSTS))
        return self

    def start_databases(self, filters=None):
        """Placement, and Nova's empty tables: all that a scheduler needs."""
        self._configure(filters)
        self.start_role("placement", self.ports["placement"])
        setup = self.start_role("setup", *HOSTS)
        assert self.children.pop("setup").process.wait(PATIENCE_S) == 0, setup.log.read_text()
        self.until("Placement", lambda: accepts(self.ports["placement"]))

    def start_role(self, role, *arguments, name=None):
        words = ["-m", "tests.clouds.openstack.roles", self.folder, role, *arguments]
        return self.run(name or role, words)

    def start_host(self, host):
        self.start_role("compute", host, name=host)

    def run(self, name, words, **env):
        command = [sys.executable, *map(str, words)]
        self.children[name] = Child(command, self.env | env, self.folder / f"{name}.log")
        return self.children[name]

    def kill(self, name):
        """A power cut."""
        child = self.children.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(child.process.pid, signal.SIGKILL)
        child.stop()

    def tell(self, host, what, on=True):
        """See hypervisor.py."""
        path = self.folder / host / what
        path.touch() if on else path.unlink(missing_ok=True)

    def until(self, what, condition):
        """Poll gently for something true. Fails at once if one of the processes has ended."""
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            for name, child in self.children.items():
                assert child.is_alive(), f"{name} ended:\n{child.log.read_text()[-3000:]}"
            assert time.monotonic() < deadline, f"Timed out waiting for {what}; see {self.folder}"
            time.sleep(0.3)
        return found

    def count(self, table, condition):
        with closing(sqlite3.connect(self.folder / "cell1.sqlite", PATIENCE_S)) as database:
            return database.execute(f"SELECT count(*) FROM {table} WHERE {condition}").fetchone()[0]

    def _database(self, name):
        path = self.folder / f"{name}.sqlite"
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode=WAL")
        return {"connection": f"sqlite:///{path}?timeout={PATIENCE_S}", "sqlite_synchronous": False}

    def _configure(self, filters):
        def service(url):
            login = {"auth_type": "admin_token", "token": "admin", "endpoint": url}
            return login | {"endpoint_override": url}

        stub = self.url("stub")
        nova = {
            "DEFAULT": {
                "host": "controller",
                "my_ip": "127.0.0.1",
                "state_path": self.folder,
                "transport_url": self.transport_url,
                "compute_driver": "fake.Driver",
                "allow_resize_to_same_host": True,
                "initial_cpu_allocation_ratio": 1.0,
                "reserved_host_memory_mb": 0,
                "log_options": False,
                "service_down_time": 10 * PATIENCE_S,
                "report_interval": PATIENCE_S,
                "rpc_response_timeout": PATIENCE_S,
                "periodic_enable": False,
            },
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1, "limit_tenants_to_placement_aggregate": True},
            "quota": {"driver": "nova.quota.NoopQuotaDriver"},
            "vnc": {"enabled": False},
            "oslo_concurrency": {"lock_path": self.folder / "locks"},
            "oslo_messaging_notifications": {"driver": "noop"},
            "oslo_messaging_rabbit": {"heartbeat_timeout_threshold": 0},
            "placement": service(self.url("placement")),
            "neutron": service(stub),
            "glance": {"endpoint_override": stub},
            # Not used. They point at the stub so that no default address is ever tried.
            **{name: {"endpoint_override": stub} for name in ("keystone", "cyborg", "manila")},
            "cinder": {"endpoint_template": stub},
            "barbican": {"barbican_endpoint": stub, "auth_endpoint": stub},
        }
        for host in HOSTS:
            (self.folder / host / "instances").mkdir(parents=True)
            own = nova["DEFAULT"] | {"host": host, "state_path": self.folder / host}
            _write(self.folder / host / "nova.conf", nova | {"DEFAULT": own})
        self._database("cell0")
        nova |= {"api_database": self._database("api"), "database": self._database("cell1")}
        _write(self.config_file, nova)
        if filters:
            with self.config_file.open("a") as file:
                file.write(
                    f"[filter_scheduler]\nenabled_filters = {filters}\n"
                    "available_filters = nova.scheduler.filters.all_filters\n"
                    "available_filters = tests.clouds.openstack.site_filter.SiteFilter\n"
                )
        database = self._database("placement") | {"sync_on_startup": True}
        placement = {"api": {"auth_strategy": "noauth2"}, "placement_database": database}
        _write(self.folder / "placement.conf", placement)


def _write(path, sections):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(sections)
    with path.open("w") as file:
        parser.write(file)
