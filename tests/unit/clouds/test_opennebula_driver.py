from collections import Counter
from xml.etree.ElementTree import fromstring

import pytest

from conductor.clouds.opennebula.driver import placing, ranks
from conductor.clouds.opennebula.driver.engine import Engine
from conductor.clouds.opennebula.driver.options import Options
from tests.support.opennebula import (
    call,
    clone,
    datastore,
    group,
    host,
    network,
    role,
    running,
    vm,
)

THREE = [host(0), host(1), host(2)]


def plan(*parts, options=None, **named):
    return placing.place(fromstring(call(*parts, **named)), Options(**options or {}))


def chosen(found, what="host"):
    return {int(action.vm): int(getattr(action, what)) for action in found.actions}


def test_one_host_takes_vms_until_it_is_full():
    found = plan([vm(n) for n in range(1, 5)], [host(0, memory=4096, vms=[9])])
    assert chosen(found) == {1: 0, 2: 0, 3: 0}
    assert found.reasons == {"4": "No host fits: not enough memory (1 host)"}


def test_a_vm_keeps_to_the_hosts_that_oned_allows():
    assert chosen(plan([vm(1, hosts=[1])], [host(0, cpu=64), host(1)])) == {1: 1}


def test_a_higher_user_priority_goes_first():
    found = plan([vm(1), vm(2, user={"USER_PRIORITY": "0.5"})], [host(0, cpu=1)])
    assert chosen(found) == {2: 0}


def test_no_action_waits_behind_a_busy_host():
    found = plan([vm(n, hosts=[n // 2]) for n in range(4)], THREE)
    assert [each.text for each in fromstring(found.xml()).iter("HOST_ID")] == ["0", "1", "0", "1"]


def test_a_reason_counts_the_hosts_that_each_rule_stopped():
    hosts = [host(0, cpu=1), host(1, cpu=1), host(2, vms=[9])]
    groups = [group(role("web", 1, 9, POLICY="ANTI_AFFINED"))]
    assert plan([vm(1, CPU=2)], hosts, groups=groups).reasons == {
        "1": "No host fits: not enough CPU (2 hosts); anti-affinity with role web (1 host)"
    }


def test_a_reason_is_one_line_that_oned_does_not_cut():
    name = "é\nERROR: 2 " + "é" * 80
    [line] = plan([vm(1)], THREE, groups=[group(role(name, 1, HOST_AFFINED=7))]).log()
    assert line.startswith("ERROR: 1 No host fits: HOST_AFFINED of role é\\nERROR")
    assert 97 < len(line.removeprefix("ERROR: 1 ").encode()) < 100


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"CPU": "many"}, "TEMPLATE/CPU: takes a number, not 'many'"),
        ({"MEMORY": -1}, "resources.memory_mb: takes a number from 0"),
        ({"MEMORY": 10**17}, "resources.memory_mb: takes a number from 0"),
        ({"DISK": clone(-5)}, "TEMPLATE/DISK: SIZE: cannot be negative"),
        ({"PCI": {"VENDOR": "nvidia"}}, "PCI: VENDOR, DEVICE, CLASS take hexadecimal"),
    ],
)
def test_a_vm_that_cannot_be_read_spoils_no_other(fault, words):
    found = plan([vm(1, **fault), vm(2)], [host(0)])
    assert chosen(found) == {2: 0}
    assert found.reasons["1"].startswith(f"Cannot read the VM: {words}")


def test_a_fault_of_ours_on_one_vm_spoils_no_other_and_splits_no_group(monkeypatch):
    sound = Engine.place
    monkeypatch.setattr(
        Engine,
        "place",
        lambda self, r, among: 1 / 0 if "2" in r.instance_ids else sound(self, r, among),
    )
    found = plan(
        [vm(1), vm(2), vm(3)], [host(0)], groups=[group(role("a", 1, 2, POLICY="AFFINED"))]
    )
    assert chosen(found) == {3: 0}
    assert found.reasons.keys() == {"1", "2"}


def test_a_host_that_cannot_be_read_is_left_out():
    found = plan([vm(1)], [host(0, share={"MAX_CPU": "?"}), host(1)])
    assert chosen(found) == {1: 1}
    assert found.log() == ["WARN: HOST 0 is left out: HOST_SHARE/MAX_CPU: takes a number, not '?'"]


@pytest.mark.parametrize("turned_down", [{"datastores": []}, {"nics": [[]]}])
def test_a_vm_that_oned_turned_down_keeps_oneds_reason(turned_down):
    found = plan([vm(1, **turned_down)], THREE)
    assert (found.actions, found.log()) == ([], [])


def test_current_vms_sees_a_vm_placed_in_the_same_call():
    shy = vm(2, user={"SCHED_REQUIREMENTS": "CURRENT_VMS != 1", "SCHED_RANK": "ID"})
    assert chosen(plan([vm(1, hosts=[2]), shy], THREE)) == {1: 2, 2: 1}


class TestRanks:
    @pytest.mark.parametrize(
        ("expression", "best"),
        [
            ("A", "y"),
            ("- A", "x"),
            ("A - B * 2", "x"),
            ("(A - B) * 2 + C", "y"),
            ("- A + 2 * B", "y"),
            ("A / -B * A", "xy"),
            ('"TEMPLATE/B" * -1', "x"),
            ("A / 10", "xy"),
            ("MISSING", "xy"),
            ("1 / C", "x"),
            ("", "xy"),
        ],
    )
    def test_the_arithmetic_is_opennebulas(self, expression, best):
        ranking = ranks.Ranking({"x": {"A": "4", "B": "2"}, "y": {"A": "8GB", "B": "5", "C": "3"}})
        assert ranking.best(ranks.parse(expression), {"x", "y"}) == set(best)

    def test_the_best_ranked_host_with_room_wins(self):
        hosts = [host(0, cpu=64), host(1, cpu=1, PRIORITY=9), host(2, PRIORITY=5)]
        vms = [vm(n, user={"SCHED_RANK": "PRIORITY"}) for n in (1, 2)]
        assert chosen(plan(vms, hosts)) == {1: 1, 2: 2}

    @pytest.mark.parametrize(
        ("rank", "counts"),
        [("RUNNING_VMS", [6]), ("- RUNNING_VMS", [2, 2, 2]), ("FREE_CPU", [1, 2, 3])],
    )
    def test_a_rank_follows_what_the_call_has_placed(self, rank, counts):
        hosts = [host(n, load={"FREE_CPU": 500 + 100 * n}) for n in range(3)]
        found = plan([vm(n) for n in range(6)], hosts, options={"rank": rank})
        assert sorted(Counter(chosen(found).values()).values()) == counts

    @pytest.mark.parametrize("rank", ["A > 1", "A +", "(" * 5000], ids=range(3))
    def test_a_bad_rank_is_warned_of_and_the_vm_still_runs(self, rank):
        found = plan([vm(1, user={"SCHED_RANK": rank})], [host(0)])
        assert chosen(found) == {1: 0}
        assert found.log()[0].startswith("WARN: 1 SCHED_RANK is ignored: it ")

    def test_the_deepest_rank_allowed_is_worked_out(self):
        found = plan([vm(1, user={"SCHED_RANK": "-" * 398 + "ID"})], THREE)
        assert chosen(found) == {1: 2}


class TestGroups:
    def test_anti_affined_vms_avoid_each_other_and_those_that_run(self):
        groups = [group(role("web", 1, 2, 3, 9, POLICY="ANTI_AFFINED"))]
        found = plan([vm(1), vm(2), vm(3), running(9, on=0)], THREE, groups=groups)
        assert chosen(found) == {1: 1, 2: 2}
        assert found.reasons == {"3": "No host fits: anti-affinity with role web (3 hosts)"}

    def test_anti_affined_roles_share_hosts_only_within_a_role(self):
        groups = [group(role("a", 1, 2), role("b", 3), ANTI_AFFINED="a, b")]
        found = plan([vm(1), vm(2), vm(3)], THREE, groups=groups, options={"rank": "ID"})
        assert chosen(found) == {1: 2, 2: 2, 3: 1}

    def test_affined_vms_go_where_all_of_them_fit(self):
        hosts = [host(0, cpu=2), host(1, cpu=3), host(2, cpu=64)]
        groups = [group(role("a", 1, 2, POLICY="AFFINED"))]
        vms = [vm(1, user={"SCHED_RANK": "-ID"}), vm(2, CPU=2, hosts=[0, 1])]
        assert chosen(plan(vms, hosts, groups=groups)) == {1: 1, 2: 1}

    def test_affined_vms_that_do_not_all_fit_take_nothing(self):
        vms = [vm(1, DISK=clone(600)), vm(2, DISK=clone(600)), vm(3, DISK=clone(900))]
        groups = [group(role("a", 1, 2, POLICY="AFFINED"))]
        found = plan(vms, [host(0)], [datastore(0, free=1000)], groups=groups)
        assert chosen(found) == {3: 0}
        assert found.reasons["2"].startswith("No host fits 2 affined VMs: no system datastore")

    def test_affinity_carries_through_a_third_role(self):
        groups = [group(role("a", 1), role("b"), role("c", 9), AFFINED=["a,b", "b,c"])]
        assert chosen(plan([vm(1), running(9, on=2)], THREE, groups=groups)) == {1: 2}

    def test_a_member_on_a_host_that_the_call_lacks_still_binds(self):
        groups = [group(role("a", 1, 9, POLICY="AFFINED"))]
        found = plan([vm(1), running(9, on=7)], THREE, groups=groups)
        assert found.reasons == {"1": "No host fits: affinity of role a (3 hosts)"}

    def test_a_role_keeps_to_its_hosts(self):
        groups = [group(role("a", 1, HOST_AFFINED="1,2", HOST_ANTI_AFFINED="1"))]
        assert chosen(plan([vm(1)], THREE, groups=groups)) == {1: 2}

    def test_rules_that_contradict_each_other_are_named(self):
        groups = [group(role("a", 1, 2, POLICY="ANTI_AFFINED"), role("b"), AFFINED="a,b")]
        found = plan([vm(1), vm(2)], THREE, groups=groups)
        assert found.actions == []
        assert found.reasons["1"] == "Role a is both affined and anti-affined to the same VMs"


class TestRescheduling:
    def test_a_vm_migrates_within_its_full_shared_datastore(self):
        moving = running(1, on=0, may_move_to=[1, 2], datastores=[0], DISK=clone(500))
        hosts = [host(1, cluster=5, cpu=64), host(2)]
        [action] = plan([moving], hosts, [datastore(0, free=0)]).actions
        assert action == ("1", "migrate", "2", "0", {})

    def test_a_local_disk_needs_room_where_it_goes(self):
        hosts = [host(n, share={"DATASTORES": {"FREE_DISK": 300 * n}}) for n in (1, 2)]
        moving = running(1, on=0, may_move_to=[1, 2], DISK=clone(500))
        assert chosen(plan([moving], hosts, [datastore(0, SHARED="NO")])) == {1: 2}

    def test_the_room_that_a_vm_leaves_is_not_given_away(self):
        vms = [running(1, on=0, may_move_to=[1]), vm(2, hosts=[0])]
        assert chosen(plan(vms, [host(0, cpu=1, vms=[1]), host(1)])) == {1: 1}

    def test_affined_vms_move_together_or_not_at_all(self):
        groups = [group(role("a", 1, 2, POLICY="AFFINED"))]
        first = running(1, on=0, may_move_to=[1, 2])
        both = plan([first, running(2, on=0, may_move_to=[1, 2])], THREE, groups=groups)
        assert chosen(both) == {1: 1, 2: 1}
        assert plan([first, running(2, on=0)], THREE, groups=groups).actions == []

    def test_a_resumed_vm_keeps_its_datastore_and_leases(self):
        resumed = vm(1, on={"HID": 0, "ACTION": 5}, nics=[[4]], DISK=clone(500))
        stores = [datastore(0, free=0), datastore(7)]
        [action] = plan([resumed], [host(0)], stores, [network(4, used=10)]).actions
        assert action == ("1", "deploy", "0", "0", {})


class TestDatastores:
    def test_the_emptiest_allowed_datastore_of_the_cluster_takes_each_vm(self):
        stores = [datastore(0, 900), datastore(2, 1000), datastore(3, clusters=[5]), datastore(4)]
        vms = [vm(n, datastores=[0, 2, 3], DISK=clone(500)) for n in (1, 2, 3)]
        found = plan(vms, [host(0)], stores)
        assert chosen(found, "datastore") == {1: 2, 2: 0}
        assert found.reasons == {"3": "No host fits: no system datastore with 500 MB free (1 host)"}

    def test_a_rank_and_a_limit_are_honoured(self):
        stores = [datastore(0), datastore(2, 999_000, PRIORITY=1, LIMIT_MB=1600)]
        vms = [vm(n, user={"SCHED_DS_RANK": "PRIORITY"}, DISK=clone(500)) for n in (1, 2)]
        assert chosen(plan(vms, [host(0)], stores), "datastore") == {1: 2, 2: 0}

    def test_each_host_has_its_own_room_in_a_local_datastore(self):
        disk = {"DATASTORES": {"DS": {"ID": 0, "TOTAL_MB": 2000, "FREE_MB": 800}}}
        vms = [vm(n, DISK=clone(500)) for n in (1, 2, 3)]
        hosts = [host(0, share=disk), host(1, share=disk)]
        assert chosen(plan(vms, hosts, [datastore(0, SHARED="NO")])) == {1: 0, 2: 1}

    @pytest.mark.parametrize("target", ["SYSTEM", "SELF"])
    @pytest.mark.parametrize(("linked_clone_gb", "placed"), [(None, 1), (1, 4)])
    def test_linked_clones_are_charged_less(self, target, linked_clone_gb, placed):
        stores = [datastore(0, 5000), datastore(1, 5000, kind=0)]
        vms = [vm(n, DISK=clone(4000, target)) for n in range(5)]
        found = plan(vms, [host(0)], stores, options={"linked_clone_gb": linked_clone_gb})
        assert len(found.actions) == placed

    def test_room_is_kept_for_a_checkpoint(self):
        found = plan([vm(1)], [host(0)], [datastore(0, 512)], options={"memory_disk_scale": 0.5})
        assert "no system datastore with 512 MB free" in found.reasons["1"]


class TestNetworks:
    def test_leases_are_counted_and_spread(self):
        networks = [network(4, size=2, used=1), network(5, size=1), network(6, clusters=[5])]
        found = plan([vm(n, nics=[[4, 5, 6]]) for n in (1, 2, 3)], [host(0)], networks=networks)
        assert [action.networks for action in found.actions] == [{"0": "5"}, {"0": "4"}]
        assert found.reasons == {"3": "No host fits: no network with a lease for NIC 0 (1 host)"}

    @pytest.mark.parametrize(("different", "first"), [(True, "5"), (False, "4")])
    def test_two_nics_get_two_networks_unless_told_otherwise(self, different, first):
        networks, options = [network(4), network(5)], {"different_networks": different}
        found = plan([vm(1, nics=[[4, 5], [4]])], [host(0)], networks=networks, options=options)
        assert found.actions[0].networks == {"0": first, "1": "4"}

    def test_a_nics_rank_is_honoured_and_the_host_must_reach_a_network(self):
        nic = {"NIC_ID": 0, "NETWORK_MODE": "auto", "SCHED_RANK": "SPEED"}
        networks = [network(4, clusters=[5]), network(5, size=2**64, clusters=[5], SPEED=25)]
        found = plan(
            [vm(1, nics=[[4, 5]], NIC=nic)],
            [host(0), host(1, cluster=5)],
            [datastore(0, clusters=[0, 5])],
            networks,
        )
        assert found.actions == [("1", "deploy", "1", "0", {"0": "5"})]


class TestHardware:
    def test_a_pci_device_is_given_once(self):
        cards = [
            {"SHORT_ADDRESS": f"0{n}:00.0", "VENDOR": vendor, "CLASS": "0302", "VMID": holder}
            for n, (vendor, holder) in enumerate([("10de", 9), ("10de", -1), ("1002", -1)])
        ]
        hosts = [host(0, cpu=64), host(1, share={"PCI_DEVICES": {"PCI": cards}})]
        vms = [vm(n, PCI={"VENDOR": "10DE"}) for n in (1, 2)]
        found = plan([*vms, vm(3, PCI={"SHORT_ADDRESS": "02:00.0"})], hosts)
        assert chosen(found) == {1: 1, 3: 1}
        assert found.reasons == {"2": "No host fits: no such PCI device free (2 hosts)"}

    @pytest.mark.parametrize(
        ("topology", "placed", "lack"),
        [
            ({"PIN_POLICY": "THREAD"}, 4, "too few CPUs to pin"),
            ({"PIN_POLICY": "CORE"}, 2, "too few CPUs to pin"),
            ({"HUGEPAGE_SIZE": 2}, 2, "too few huge pages"),
            ({"NODE_AFFINITY": 1}, 3, "too little memory on a NUMA node"),
        ],
    )
    def test_numa_nodes_are_counted_one_by_one(self, topology, placed, lack):
        node = {
            "CORE": [{"CPUS": "0:-1,1:-1", "FREE": 2}] * 2,
            "MEMORY": {"TOTAL": 4 << 20, "USAGE": 1 << 20},
            "HUGEPAGE": {"SIZE": 2048, "PAGES": 1000, "USAGE": 0},
        }
        share = {"NUMA_NODES": {"NODE": [node | {"NODE_ID": n} for n in (0, 1)]}}
        guest = {"TOTAL_CPUS": 2, "MEMORY": 1 << 20}
        vms = [vm(n, TOPOLOGY=topology, NUMA_NODE=guest) for n in range(5)]
        found = plan(vms, [host(0, share=share)])
        assert len(found.actions) == placed
        assert lack in found.reasons["4"]
