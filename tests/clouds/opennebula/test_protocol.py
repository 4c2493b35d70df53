"""The driver against OpenNebula's schema, its one_sched.rb and its stock driver."""

import base64
import random
import re
import subprocess
from contextlib import contextmanager
from xml.etree.ElementTree import fromstring

import pytest

from conductor.clouds.opennebula.driver.options import Options
from conductor.clouds.opennebula.driver.placing import place
from tests.support.opennebula import call, clone, datastore, group, host, network, role, running, vm

VMS = [vm(1, nics=[[4], [5]]), running(2, on=7, may_move_to=[0]), vm(3, CPU=99)]
CALL = call(VMS, [host(0)], networks=[network(4), network(5)])


def encoded(document):
    return base64.b64encode(document.encode()).decode()


def test_a_plan_is_valid(front_end):
    plan = place(fromstring(CALL), Options()).xml()
    assert re.findall(r"deploy|migrate|<NIC>", plan) == ["deploy", "<NIC>", "<NIC>", "migrate"]
    front_end.check_schema("plan", plan)
    with pytest.raises(subprocess.CalledProcessError):
        front_end.check_schema("plan", plan.replace("DS_ID", "DATASTORE"))


@contextmanager
def one_sched(front_end):
    command = [front_end.home / "lib/mads/one_sched", "-p", "vm-scheduler", "-o", "one_drs"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=front_end.environment, **pipes) as manager:

        def ask(document):
            """The messages that oned would get, the answer last."""
            print("PLACE 0", encoded(document), file=manager.stdin, flush=True)
            messages = []
            while not messages or messages[-1][0] != "PLACE":
                *head, payload = manager.stdout.readline().split()
                messages.append((*head, base64.b64decode(payload).decode()))
            return messages

        try:
            yield ask
        finally:
            manager.kill()


def test_one_sched_relays_the_plan_the_reasons_and_a_failure(front_end):
    front_end.follow("2. Shadow mode")
    front_end.follow("4. Go live")
    with one_sched(front_end) as ask:
        *logged, answer = ask(CALL)
        assert answer[:2] == ("PLACE", "SUCCESS")
        assert [each.text for each in fromstring(answer[3]).iter("VM_ID")] == ["1", "2"]
        assert ("LOG", "E", "3", "No host fits: not enough CPU (1 host)") in logged
        assert [message for message in logged if message[2] != "3"] == []

        answer = ask("<SCHEDULER")[-1]
        assert answer[:2] == ("PLACE", "FAILURE")
        assert "the input: is not XML" in answer[3]


def random_call(seed):
    """One waiting VM, under ranks that leave no tie, so that there is one right plan."""
    chance = random.Random(seed)

    def some(items):
        return sorted(chance.sample(items, chance.randint(1, len(items))))

    ranks = iter(chance.sample(range(1, 99), 20))
    members = {number: chance.randrange(5) for number in (7, 8, 9)}
    hosts = []
    for number in range(5):
        card = {"ADDRESS": "0", "SHORT_ADDRESS": "0", "VENDOR": "10de", "VMID": -1}
        share = {
            "DATASTORES": {"FREE_DISK": chance.choice([500, 501, 9000])},
            "PCI_DEVICES": {"PCI": [card] * chance.randint(0, 1)},
        }
        there = [member for member, on in members.items() if on == number]
        cpu, memory = chance.choice([2, 4, 8]), chance.choice([2048, 4096])
        hosts.append(host(number, cpu, memory, number % 2, there, share, P=next(ranks)))
    stores = [
        datastore(n, chance.choice([500, 501, 9000]), some([0, 1]), SHARED=shared, P=next(ranks))
        for n, shared in ((0, "YES"), (2, "YES"), (3, "NO"))
    ]
    stores.append(datastore(1, chance.choice([500, 9000, 9000]), kind=0))
    networks = [network(n, 2, chance.randint(0, 2), some([0, 1]), P=next(ranks)) for n in (4, 5, 6)]
    rank = chance.choice(["P", "- P", "P - 100 * RUNNING_VMS", "(MAX_CPU - CPU_USAGE) * 9 + P"])
    nics = [some([4, 5, 6])] * chance.randint(0, 2)
    needs = {
        "CPU": chance.choice([0.5, 1, 2]),
        "DISK": clone(500, chance.choice(["SYSTEM", "SYSTEM", "SELF", "NONE"])),
        "NIC": [{"NIC_ID": n, "NETWORK_MODE": "auto", "SCHED_RANK": "P"} for n in range(len(nics))],
        "PCI": [{"VENDOR": "10de"}] * (chance.random() < 0.2),
        "VMGROUP": {"ROLE": "a"},
    }
    user = {"SCHED_RANK": rank, "SCHED_DS_RANK": chance.choice(["P", "0 - P"])}
    waiting = vm(1, hosts=some(range(5)), datastores=some([0, 2, 3]), nics=nics, user=user, **needs)
    own = chance.choice([{}, {"POLICY": "ANTI_AFFINED"}, {"POLICY": "AFFINED"}])
    own |= chance.choice([{}, {}, {"HOST_AFFINED": "0,1,2"}, {"HOST_ANTI_AFFINED": "1"}])
    rules = chance.choice([{}, {}, {"ANTI_AFFINED": "a,b"}, {"AFFINED": "a,b"}])
    if own.get("POLICY") == "AFFINED" and "AFFINED" in rules:
        rules = {}  # stock would want the hosts of both the role and the rule; we join the two
    groups = [group(role("a", 1, 7, **own), role("b", 8, 9), **rules)]
    others = [running(n, on=on, VMGROUP={"ROLE": "a"}) for n, on in members.items()]
    return call([waiting, *others], hosts, stores, networks, groups)


def actions(plan):
    return [
        sorted((each.tag, "".join("".join(each.itertext()).split())) for each in action)
        for action in fromstring(plan).iter("ACTION")
    ]


def test_where_ranks_leave_no_tie_the_plan_is_the_stock_drivers(built, front_end):
    placed = 0
    for seed in range(300):
        document = random_call(seed)
        stock = front_end.run(
            [front_end.home / "var/remotes/scheduler/rank/place"], encoded(document)
        )
        ours = place(fromstring(document), Options())
        assert actions(ours.xml()) == actions(stock.stdout), (seed, ours.reasons, stock.stderr)
        placed += len(ours.actions)
    assert 60 < placed < 240
