"""Task groups and nodes, each pair with the verdict that Nomad 1.11 gives it."""

import json
from typing import NamedTuple

from conductor.clouds import read_fleet, read_requests
from tests.support.constraints import holds


class Case(NamedTuple):
    fits: bool
    group: dict
    attributes: dict
    mhz: int = 1000
    memory_mb: int = 1000
    drivers: tuple = ("exec", "docker")
    devices: tuple = ()

    def node(self, name):
        networks = [
            {"Mode": mode, "Device": "lo", "IP": "127.0.0.1"} for mode in ("host", "bridge")
        ]
        address = {"Alias": "default", "Address": "127.0.0.1", "Family": "ipv4"}
        return {
            "Name": name,
            "Datacenter": name,
            "NodePool": "default",
            "Status": "ready",
            "Attributes": {"nomad.version": "1.11.3"} | self.attributes,
            "Drivers": {driver: {"Detected": True, "Healthy": True} for driver in self.drivers},
            "NodeResources": {
                "Cpu": {"CpuShares": self.mhz, "TotalCpuCores": 1, "ReservableCpuCores": [0]},
                "Memory": {"MemoryMB": self.memory_mb},
                "Disk": {"DiskMB": 10_000},
                "Devices": list(self.devices),
                "Networks": networks,
                "NodeNetworks": [{"Mode": "host", "Device": "lo", "Addresses": [address]}],
            },
        }

    def job(self, name):
        group = {"Name": "web", "Tasks": [task()]} | self.group
        return {"ID": name, "Datacenters": [name], "TaskGroups": [group]}


def our_verdict(job, node, folder):
    for name, record in (("job.json", {"Job": job}), ("node.json", node)):
        (folder / name).write_text(json.dumps(record))
    [host] = read_fleet([folder / "node.json"])[0].hosts
    [request], _ = read_requests(folder / "job.json")
    count = len(request.instance_ids)
    return (
        all(holds(rule, host.attributes) for rule in request.constraints)
        and all(n * count <= host.inventory[name].total for name, n in request.resources.items())
        and all(
            sum(all(holds(c, each.attributes) for c in rule.constraints) for each in host.devices)
            >= request.resources[kind]
            for kind, rule in request.devices.items()
        )
        and not (request.groups and count > 1)
    )


def task(name="main", **fields):
    return {"Name": name, "Driver": "exec", "Resources": {"CPU": 100, "MemoryMB": 100}} | fields


def one_task(**fields):
    return {"Tasks": [task(**fields)]}


def rule(attribute, operand, value):
    return {"Constraints": [{"LTarget": attribute, "Operand": operand, "RTarget": value}]}


def connect(mode="bridge", **fields):
    service = {"Name": "api", "PortLabel": "8080", "Connect": fields}
    return {"Networks": [{"Mode": mode}], "Services": [service]}


def phase(name, hook, memory_mb, sidecar=False):
    lifecycle = {"Hook": hook, "Sidecar": sidecar}
    return task(name, Lifecycle=lifecycle, Resources={"CPU": 100, "MemoryMB": memory_mb})


PLUGINS = ("bridge", "firewall", "host-local", "loopback", "portmap")
CNI = {f"plugins.cni.version.{plugin}": "v1.5.0" for plugin in PLUGINS}
CONSUL = {"consul.version": "1.20.1", "consul.grpc": "8502"}
MESH = CNI | CONSUL
SERVICE = {"Services": [{"Name": "api"}]}
NATIVE = {"Services": [{"Name": "api", "Provider": "nomad"}]}
SIDECAR = connect(SidecarService={})
RESIZED = connect(SidecarService={}, SidecarTask={"Resources": {"CPU": 500}})
RENAMED = connect(SidecarService={}, SidecarTask={"Name": "envoy"})
TRANSPARENT = connect(SidecarService={"Proxy": {"TransparentProxy": {}}})
GATEWAY = connect(Gateway={"Terminating": {"Services": [{"Name": "db"}]}}) | {"Tasks": None}
SECRETS = one_task(Resources={"CPU": 100, "MemoryMB": 100, "SecretsMB": 50})
PROVIDER = one_task(Secrets=[{"Name": "key", "Provider": "aws", "Path": "a"}])
PHASES = {"Tasks": [task(), phase("a", "prestart", 50, True), phase("z", "poststop", 400)]}

CASES = {
    "a service without Consul": Case(False, SERVICE, {}),
    "a service with Consul": Case(True, SERVICE, CONSUL),
    "a service with an old Consul": Case(False, SERVICE, {"consul.version": "1.7.0"}),
    "a service that accepts an old Consul": Case(
        True, SERVICE | rule("${attr.consul.version}", "is_set", ""), {"consul.version": "1.7.0"}
    ),
    "a task's service without Consul": Case(False, one_task(**SERVICE), {}),
    "a native service without discovery": Case(False, NATIVE, CONSUL),
    "a native service": Case(True, NATIVE, {"nomad.service_discovery": "true"}),
    "a bridge without plugins": Case(False, {"Networks": [{"Mode": "bridge"}]}, {}),
    "a bridge": Case(True, {"Networks": [{"Mode": "bridge"}]}, CNI),
    "a sidecar that just fits": Case(True, SIDECAR, MESH, 350, 228),
    "a sidecar short of MHz": Case(False, SIDECAR, MESH, 349, 228),
    "a sidecar short of memory": Case(False, SIDECAR, MESH, 350, 227),
    "a sidecar without Docker": Case(False, SIDECAR, MESH, drivers=("exec",)),
    "a sidecar under Podman": Case(
        True, SIDECAR | one_task(Driver="podman"), MESH, drivers=("podman",)
    ),
    "a sidecar without gRPC": Case(False, SIDECAR, MESH | {"consul.grpc": "-1"}),
    "a resized sidecar that just fits": Case(True, RESIZED, MESH, 600, 400),
    "a resized sidecar short of memory": Case(False, RESIZED, MESH, 600, 399),
    "a renamed sidecar that just fits": Case(True, RENAMED, MESH, 200, 400),
    "a renamed sidecar short of memory": Case(False, RENAMED, MESH, 200, 399),
    "a transparent proxy without its plugin": Case(False, TRANSPARENT, MESH),
    "a transparent proxy": Case(
        True, TRANSPARENT, MESH | {"plugins.cni.version.consul-cni": "1.5.0"}
    ),
    "a gateway that just fits": Case(True, GATEWAY, MESH, 250, 128),
    "a gateway short of memory": Case(False, GATEWAY, MESH, 250, 127),
    "secrets that just fit": Case(True, SECRETS, {}, memory_mb=150),
    "secrets short of memory": Case(False, SECRETS, {}, memory_mb=149),
    "a secret without its provider": Case(False, PROVIDER, {}),
    "a secret": Case(True, PROVIDER, {"plugins.secrets.aws.version": "1.0.0"}),
    "a signal that the node lacks": Case(
        False, one_task(KillSignal="SIGUSR1"), {"os.signals": "SIGHUP"}
    ),
    "a signal": Case(True, one_task(KillSignal="SIGHUP"), {"os.signals": "SIGINT,SIGHUP"}),
    "a sidecar ends before the last task": Case(True, PHASES, {}, memory_mb=400),
    "the last task short of memory": Case(False, PHASES, {}, memory_mb=399),
}
for value, is_off in {"0": True, "F": True, "false": True, "1": False, "no": False}.items():
    twice = {"Count": 2} | rule("", "distinct_hosts", value)
    CASES[f"distinct_hosts {value}"] = Case(is_off, twice, {})


def gpus(model, *ids, vendor="nvidia", **attributes):
    instances = [{"ID": each, "Healthy": not each.startswith("ill")} for each in ids]
    names = {"Vendor": vendor, "Type": "gpu", "Name": model}
    return names | {"Instances": instances, "Attributes": attributes}


def wants(name, count=1, test=None):
    device = {"Name": name, "Count": count} | (rule(*test) if test else {})
    return one_task(Resources={"CPU": 100, "MemoryMB": 100, "Devices": [device]})


GPUS = (
    gpus(
        "T4",
        *("t0", "t1", "ill"),
        memory={"Int": 15360, "Unit": "MiB"},
        power={"Float": 70.5, "Unit": "W"},
        ecc={"Bool": True},
        driver={"String": "535.104.5"},
    ),
    gpus("A100", "a0", memory={"Int": 40, "Unit": "GiB"}),
)
for fits, *asked in [
    (True, "gpu"),
    (False, "amd/gpu"),
    (True, "nvidia/gpu/T4", 2),
    (False, "nvidia/gpu/T4", 3),
    (False, "nvidia/gpu/A100", 2),
    (True, "gpu", 2, ("${device.attr.memory}", ">=", "15 GiB")),
    (False, "gpu", 2, ("${device.attr.memory}", ">", "15 GiB")),
    (True, "gpu", 1, ("${device.attr.memory}", ">", "42 GB")),
    (False, "gpu", 1, ("${device.attr.memory}", ">", "43GB")),
    (True, "gpu", 1, ("${device.attr.memory}", "=", "40960 MiB")),
    (True, "gpu", 1, ("${device.attr.power}", "<", "0.1 kW")),
    (False, "gpu", 1, ("${device.attr.power}", "<", "70 W")),
    (True, "gpu", 2, ("${device.attr.ecc}", "=", "true")),
    (False, "gpu", 1, ("${device.attr.ecc}", "=", "false")),
    (True, "gpu", 1, ("${device.attr.driver}", "version", ">= 535.54")),
    (False, "gpu", 1, ("${device.attr.driver}", "version", ">= 550")),
    (True, "gpu", 1, ("${device.model}", "regexp", "^A1")),
    (False, "gpu", 2, ("${device.model}", "!=", "T4")),
    (True, "gpu", 1, ("${device.ids}", "set_contains", "t1")),
    (False, "gpu", 1, ("${device.ids}", "set_contains", "t9")),
]:
    CASES[f"devices {asked}"] = Case(fits, wants(*asked), {}, devices=GPUS)

VERSIONS = (
    "1.7.0-dev",
    "1.7.9",
    "1.8.0-beta.1",
    "1.8.0-dev+ent",
    "1.8.0-rc.1",
    "1.8.0",
    "1.9.0-dev",
)
PASSED_BY = {
    ("semver", ">= 1.8.0-dev"): "...xxxx",
    ("semver", "> 1.8.0-dev"): "....xxx",
    ("semver", "< 1.8.0-dev"): "xxx....",
    ("semver", "<= 1.8.0-dev"): "xxxx...",
    ("semver", "!= 1.8.0-dev"): "xxx.xxx",
    ("semver", ">= 1.8.0"): ".....xx",
    ("version", "1.8.0-dev"): "...x...",
    ("version", ">= 1.8.0-dev"): "...xxx.",
    ("version", "< 1.8.0-rc.1"): ".xxx...",
    ("version", "~> 1.8.0-dev"): "...xx..",
    ("version", "~> 1.7"): ".x...x.",
    ("version", "<= 1.8.0"): ".x...x.",
}
for (operand, clause), marks in PASSED_BY.items():
    for version, mark in zip(VERSIONS, marks, strict=True):
        asked = rule("${attr.v}", operand, clause)
        CASES[f"{version} {operand} {clause}"] = Case(mark == "x", asked, {"v": version})
