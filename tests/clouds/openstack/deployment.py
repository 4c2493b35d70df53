"""A Nova cloud with a cell of ours beside it, and `scheduler-nova` between the two."""

import json
from collections import Counter
from contextlib import suppress

import httpx

from tests.clouds.openstack.cloud import PATIENCE_S
from tests.support.cells import metric_values
from tests.support.servers import free_port

SIGN_IN = "test-cloud"
"""Its entry in clouds.yaml."""


class Deployment:
    def __init__(self, cloud, api, cell):
        self.cloud, self.api, self.cell, self.client = cloud, api, cell, cell.client
        self.adapters = {}
        """The flags and the address of each that runs, by name."""
        entry = {
            "auth_type": "admin_token",
            "compute_endpoint_override": f"{cloud.url('api')}/v2.1",
        }
        entry["auth"] = {"token": "admin:demo", "endpoint": entry["compute_endpoint_override"]}
        self._clouds_file = cloud.folder / "clouds.yaml"
        self._clouds_file.write_text(json.dumps({"clouds": {SIGN_IN: entry}}))

    def start_adapter(self, *flags, name="adapter", interval=1):
        port = free_port()
        words = ["-m", "conductor.clouds.openstack.live", "--config-file", self.cloud.config_file]
        words += ["--interval", interval, "--timeout", PATIENCE_S, "--metrics-port", port, *flags]
        env = {"SCHEDULER_URL": self.cell.url, "OS_CLIENT_CONFIG_FILE": str(self._clouds_file)}
        self.cloud.run(name, words, **env)
        self.adapters[name] = (flags, interval), f"http://127.0.0.1:{port}"

    def kill_adapter(self, name="adapter"):
        del self.adapters[name]
        self.cloud.kill(name)

    def run_only(self, *flags, interval=1):
        """Have one adapter, with these flags, and wait for it to catch up."""
        for name, (settings, _) in list(self.adapters.items()):
            if (name, settings) != ("adapter", (flags, interval)):
                self.kill_adapter(name)
        if not self.adapters:
            self.start_adapter(*flags, interval=interval)
        self.wait_ready()

    def wait_ready(self):
        def are_ready():
            with suppress(httpx.TransportError):
                pages = (self.cell.http.get(f"{url}/readyz") for _, url in self.adapters.values())
                return all(page.is_success for page in pages)

        self.cloud.until("the adapters to catch up", are_ready)

    def metrics(self, *names):
        """The sum over the adapters, without `scheduler_nova_`."""
        total = Counter()
        for name in names or self.adapters:
            page = self.cell.http.get(f"{self.adapters[name][1]}/metrics").text
            total.update(
                {k.removeprefix("scheduler_nova_"): v for k, v in metric_values(page).items()}
            )
        return total

    def fallbacks(self):
        return sum(n for name, n in self.metrics().items() if name.startswith("fallbacks_total"))

    def wait_for_pass(self):
        """Until each adapter has made a whole pass that began after now."""
        name = "followed_timestamp_seconds"
        for adapter in self.adapters:
            for _ in range(2):
                last = self.metrics(adapter)[name]
                self.cloud.until("a pass", lambda a=adapter, t=last: self.metrics(a)[name] > t)

    def settle(self):
        """Wait until the ledger equals Placement, and give its instances by ID."""
        differences = []

        def agree():
            differences[:] = self.differences()
            return not differences

        try:
            self.cloud.until("the ledger to equal Placement", agree)
        except AssertionError as error:
            raise AssertionError(f"{error}: {differences}") from None
        return self.instances()

    def instances(self):
        return {each["instance_id"]: each for each in self.client.items("instances")}

    def differences(self):
        """Each host's usage, and each server's host, size and state."""
        held, hosts = self.api.allocations(), {host.name: host for host in self.client.hosts()}
        if held.keys() != hosts.keys():
            yield "hosts", sorted(held), sorted(hosts)
        for name in held.keys() & hosts.keys():
            if (used := +Counter(hosts[name].used)) != sum(held[name].values(), Counter()):
                yield name, used, held[name]
        records = {k: v for k, v in self.instances().items() if not v.get("unexplained")}
        for server in self.api.servers():
            uuid, host = server["id"], server["OS-EXT-SRV-ATTR:hypervisor_hostname"]
            wanted = held.get(host, {}).get(uuid)
            record = records.pop(uuid, None)
            end = record and (record["moving_to"] if server["status"] == "VERIFY_RESIZE" else None)
            if record and not end and record["state"] != "active":
                yield uuid, record["state"]
            end = end or record
            if (end and (end["host"], end["resources"])) != (wanted and (host, wanted)):
                yield uuid, record, host, wanted
        if records:
            yield "not in Nova", sorted(records)

    def explain(self, uuid):
        done = self.cell.run("explain", uuid, env=self.cell.env | {"COLUMNS": "200"})
        assert done.returncode == 0, done.stderr
        return done.stdout
