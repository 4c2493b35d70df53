"""Nova's and Placement's APIs, as a tenant and an administrator use them."""

from collections import Counter
from uuid import uuid4

import httpx

from tests.clouds.openstack.cloud import HOSTS, PATIENCE_S

IMAGE = "11111111-1111-4111-8111-111111111111"
HOST = "OS-EXT-SRV-ATTR:host"
TOKEN_SECRET = "hush-token"
"""Ends every token that Nova is sent."""


class Api:
    def __init__(self, cloud):
        self._cloud, self._flavors = cloud, {}
        self._http = httpx.Client(trust_env=False, timeout=PATIENCE_S)

    def nova(self, method, path, body=None, user="admin:demo"):
        """A GET that finds nothing gives None."""
        url = f"{self._cloud.url('api')}/v2.1{path}"
        return self._call(method, url, body, "compute 2.94", f"{user}:{TOKEN_SECRET}")

    def placement(self, method, path, body=None):
        url = self._cloud.url("placement") + path
        return self._call(method, url, body, "placement 1.39", "admin")

    def flavor(self, vcpus=1, specs=None):
        key = vcpus, str(specs)
        if key not in self._flavors:
            flavor = {"name": f"c{vcpus}-{uuid4().hex[:6]}", "vcpus": vcpus, "ram": 512, "disk": 1}
            made = self.nova("POST", "/flavors", {"flavor": flavor})["flavor"]["id"]
            if specs:
                self.nova("POST", f"/flavors/{made}/os-extra_specs", {"extra_specs": specs})
            self._flavors[key] = made
        return self._flavors[key]

    def group(self, policy):
        body = {"server_group": {"name": "group", "policy": policy}}
        return self.nova("POST", "/os-server-groups", body)["server_group"]["id"]

    def aggregate(self, hosts, zone=None, **metadata):
        body = {"aggregate": {"name": uuid4().hex, "availability_zone": zone}}
        path = f"/os-aggregates/{self.nova('POST', '/os-aggregates', body)['aggregate']['id']}"
        if metadata:
            self.nova("POST", f"{path}/action", {"set_metadata": {"metadata": metadata}})
        for host in hosts:
            self.nova("POST", f"{path}/action", {"add_host": {"host": host}})

    def start_boot(self, flavor=None, hints=None, user="admin:demo", **fields):
        server = {"name": "vm", "imageRef": IMAGE, "networks": "none"}
        server |= {"flavorRef": flavor or self.flavor(), **fields}
        body = {"server": server, "os:scheduler_hints": hints or {}}
        return self.nova("POST", "/servers", body, user)["server"]["id"]

    def boot(self, *args, **options):
        """The ID and host of a server that came up."""
        server = self.wait(self.start_boot(*args, **options))
        return server["id"], server[HOST]

    def boot_many(self, count, *args, status="ACTIVE", **options):
        """The servers of one request."""
        name = uuid4().hex
        self.start_boot(*args, name=name, min_count=count, **options)
        servers = self.nova("GET", f"/servers?name={name}")["servers"]
        assert len(servers) == count
        return [self.wait(server["id"], status) for server in servers]

    def refusal(self, *args, **options):
        """The ID of a server that was refused, and what an ordinary tenant is told."""
        uuid = self.wait(self.start_boot(*args, **options), "ERROR")["id"]
        seen = self.nova("GET", f"/servers/{uuid}", user="tenant:demo")["server"]
        return uuid, seen["fault"]["message"]

    def act(self, uuid, action, arguments=None, until="ACTIVE"):
        """The server's host once the action is over."""
        self.nova("POST", f"/servers/{uuid}/action", {action: arguments})
        return self.wait(uuid, until)[HOST]

    def live_migrate(self, uuid, host=None):
        return self.act(uuid, "os-migrateLive", {"host": host, "block_migration": "auto"})

    def wait(self, uuid, status="ACTIVE"):
        def idle():
            moves = self.nova("GET", f"/os-migrations?instance_uuid={uuid}")["migrations"]
            ends = ("finished", "confirmed", "reverted", "completed", "done", "error", "failed")
            now = self.nova("GET", f"/servers/{uuid}")["server"]
            assert now["status"] != "ERROR" or status == "ERROR", now.get("fault")
            assert now["status"] != "ACTIVE" or status != "ERROR", f"{uuid} is on {now[HOST]}"
            is_idle = not now["OS-EXT-STS:task_state"] and all(m["status"] in ends for m in moves)
            return is_idle and now["status"] == status and now

        return self._cloud.until(f"server {uuid} to be {status}", idle)

    def servers(self):
        return self.nova("GET", "/servers/detail?all_tenants=1")["servers"]

    def delete(self, *uuids):
        for uuid in uuids:
            self.nova("DELETE", f"/servers/{uuid}")
        for uuid in uuids:
            self._cloud.until("a delete", lambda uuid=uuid: self._is_gone(uuid))

    def set_service(self, host, **changes):
        [found] = self.nova("GET", f"/os-services?binary=nova-compute&host={host}")["services"]
        self.nova("PUT", f"/os-services/{found['id']}", changes)

    def providers(self):
        listed = self.placement("GET", "/resource_providers")["resource_providers"]
        return {provider["name"]: provider["uuid"] for provider in listed}

    def set_traits(self, host, add=(), remove=()):
        path = f"/resource_providers/{self.providers()[host]}/traits"
        for trait in add:
            self.placement("PUT", f"/traits/{trait}")
        now = self.placement("GET", path)
        self.placement("PUT", path, now | {"traits": list({*now["traits"], *add} - {*remove})})

    def allocations(self):
        """What each consumer holds, by host, in the ledger's names for resources."""
        found = {}
        for host, uuid in self.providers().items():
            held = self.placement("GET", f"/resource_providers/{uuid}/allocations")["allocations"]
            found[host] = {
                consumer: Counter({name.lower(): n for name, n in each["resources"].items()})
                for consumer, each in held.items()
            }
        return found

    def is_ready(self):
        return len(
            self.placement("GET", "/resource_providers?resources=VCPU:1")["resource_providers"]
        ) == len(HOSTS)

    def clear(self):
        """Undo whatever a test has made."""
        self.delete(*(server["id"] for server in self.servers()))
        for aggregate in self.nova("GET", "/os-aggregates")["aggregates"]:
            path = f"/os-aggregates/{aggregate['id']}"
            for host in aggregate["hosts"]:
                self.nova("POST", f"{path}/action", {"remove_host": {"host": host}})
            self.nova("DELETE", path)

    def _is_gone(self, uuid):
        held = self.placement("GET", f"/allocations/{uuid}")["allocations"]
        return not held and not self.nova("GET", f"/servers/{uuid}")

    def _call(self, method, url, body, version, token):
        headers = {"OpenStack-API-Version": version, "X-Auth-Token": token}
        answer = self._http.request(method, url, json=body, headers=headers)
        if (method, answer.status_code) == ("GET", 404):
            return None
        assert answer.is_success, f"{method} {url}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None
