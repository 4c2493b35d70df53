"""A need that cannot be checked is refused, unless the caller allows it."""

import json

import pytest

from conductor.clouds import read_flavor
from tests.support.opennebula import vm, xml
from tests.support.shorthand import conductor, host, printed

VENDORS = ("10de", "1002")


def flavor(folder, specs):
    record = {"id": "1", "name": "m", "vcpus": 1, "ram": 0, "disk": 0, "extra_specs": specs}
    (folder / "flavors.json").write_text(json.dumps([record]))
    return folder / "flavors.json"


@pytest.mark.parametrize("source", ["flavor", "OpenNebula"])
def test_it_is_refused_or_else_the_event_warns(start_cell, tmp_path, source):
    cell, fleet, machine = start_cell(), tmp_path / "fleet.json", tmp_path / "vm.xml"
    gpus = [{"id": v, "kind": "gpu", "attributes": {"VENDOR": v, "CLASS": "0302"}} for v in VENDORS]
    fleet.write_text(json.dumps(host("h1", vcpu=8, memory_mb=8192) | {"devices": gpus}))
    conductor(cell, f"import {fleet}")
    cards = [{"VENDOR": vendor, "CLASS": "0302"} for vendor in VENDORS]
    machine.write_text(xml(VM=vm(9, PCI=cards).record))
    flags, need = f"--file {machine}", "TEMPLATE/PCI (unlike gpu devices in one VM)"
    if source == "flavor":
        flavors = flavor(tmp_path, {"hw:pmem": "4GB"})
        flags, need = f"--flavor m --flavors {flavors}", "hw:pmem=4GB (persistent memory)"
        count = f"capacity --no-loss --json {flags}"
        assert printed(conductor(cell, count))[0]["fits"] == 0
        assert printed(conductor(cell, f"{count} --allow-unsupported"))[0]["fits"] == 8

    refused = conductor(cell, f"place --json {flags}")
    [event] = printed(refused)
    assert (refused.exit_code, event["reason"]) == (1, "never_fits")
    assert need in event["message"]
    assert "--allow-unsupported" in refused.stderr

    [event] = printed(conductor(cell, f"place --json {flags} --allow-unsupported"))
    assert event["selections"][0]["host"] == "h1"
    assert event["warnings"] == [f"{need} is not honoured"]


@pytest.mark.parametrize(
    ("key", "value", "is_refused"),
    [
        ("accel:device_profile", "fpga", True),
        ("pci_passthrough:alias", "a1:1", True),
        ("hw:mem_encryption", "True", True),
        ("hw:mem_encryption", "False", False),
        ("hw:cpu_policy", "shared", False),
        ("hw:watchdog_action", "reset", False),
        ("hw_rng:allowed", "true", False),
        ("quota:disk_read_iops_sec", "500", False),
    ],
)
def test_an_extra_spec_that_rules_out_no_host_refuses_nothing(tmp_path, key, value, is_refused):
    spec, _ = read_flavor(flavor(tmp_path, {key: value}), "m")
    assert len(spec.constraints) == is_refused
