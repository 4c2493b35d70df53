"""kube-scheduler, with a private API server and etcd.

The nodes are ready and have no kubelet; one bound pod stands for each host's load. In a round, pods
are created and then a scheduler is started: default plugins, no leader election, and no limit on
its calls to speak of. Time runs from the first binding in its log to the last.
"""

import re
import secrets
import ssl
import subprocess
from datetime import datetime
from itertools import count
from statistics import mean

import httpx

from tests.benchmarks.peers import common
from tests.benchmarks.peers.common import LONGEST_S, LOOPBACK, Round, call, post_all, write_json
from tests.support.servers import free_port, wait_until

_PODS = "/api/v1/namespaces/default/pods"
_BOUND = re.compile(r'^I\d+ (\S+) .*"Successfully bound pod.* feasibleNodes=(\d+)', re.MULTILINE)


class Kube:
    def __init__(self, stack, programs, folder, hosts):
        """Its servers run until the stack unwinds."""
        self._programs, self._folder, self._numbers = programs, folder, count()
        key, cert, token = folder / "key", folder / "cert", secrets.token_hex()
        words = f"""openssl req -x509 -newkey rsa:2048 -nodes -keyout {key} -out {cert}
            -subj /CN=bench -addext subjectAltName=IP:{LOOPBACK}"""
        subprocess.run(words.split(), check=True, capture_output=True)
        (folder / "tokens").write_text(f"{token},bench,bench,system:masters\n")
        self._serve = (
            f"--bind-address={LOOPBACK} --tls-cert-file={cert} --tls-private-key-file={key}"
        )

        store, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        port = free_port()
        flags = {
            "etcd": f"""--data-dir={folder}/data --initial-cluster=default={peer}
                --listen-client-urls={store} --advertise-client-urls={store}
                --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}""",
            "kube-apiserver": f"""{self._serve} --secure-port={port} --etcd-servers={store}
                --advertise-address={LOOPBACK} --endpoint-reconciler-type=none
                --token-auth-file={folder}/tokens --authorization-mode=RBAC
                --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=bench
                --service-account-key-file={key} --service-account-signing-key-file={key}
                --disable-admission-plugins=ServiceAccount,TaintNodesByCondition""",
        }
        for name in flags:
            stack.callback(common.start(programs / name, flags[name], folder).stop)

        url = f"https://{LOOPBACK}:{port}"
        self._kubeconfig = write_json(folder / "kubeconfig", _kubeconfig(url, cert, token))
        self._api = api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=cert),
            timeout=60,
            trust_env=False,
        )
        stack.callback(api.close)
        for path in ("/readyz", "/api/v1/namespaces/default"):
            wait_until(lambda p=path: call(api, p), 120, path, (OSError, httpx.TransportError))
        fleet = list(common.fleet(hosts))
        post_all(api, "/api/v1/nodes", [_node(name, size) for name, size, _ in fleet])
        post_all(api, _PODS, [_pod(name, used, name) for name, _, used in fleet if any(used)])

    def place(self, requests, *, score_all=False):
        pods = [_pod(f"vm{next(self._numbers)}", size) for size in common.sizes(requests)]
        post_all(self._api, _PODS, pods)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self._kubeconfig), "qps": 10000, "burst": 10000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100 if score_all else 0,
        }
        path = write_json(self._folder / "config", config)
        flags = (
            f"{self._serve} --secure-port={free_port()} --config={path} --vmodule=schedule_one=2"
        )
        scheduler = common.start(self._programs / "kube-scheduler", flags, self._folder)
        try:
            log = scheduler.log
            wait_until(lambda: log.read_bytes().count(b"Successfully bound") >= requests, LONGEST_S)
        finally:
            scheduler.stop()
        assert not call(self._api, f"{_PODS}?fieldSelector=spec.nodeName%3D").json()["items"]
        times, scored = zip(*_BOUND.findall(log.read_text()), strict=True)
        first, last = (datetime.strptime(times[end], "%H:%M:%S.%f") for end in (0, -1))
        seconds = (last - first).total_seconds() % 86400
        return Round((len(times) - 1) / seconds, mean(map(int, scored)))


def _kubeconfig(url, cert, token):
    return {
        "current-context": "b",
        "users": [{"name": "b", "user": {"token": token}}],
        "contexts": [{"name": "b", "context": {"cluster": "b", "user": "b"}}],
        "clusters": [{"name": "b", "cluster": {"server": url, "certificate-authority": str(cert)}}],
    }


def _resources(size):
    return {"cpu": str(size[0]), "memory": f"{size[1]}Mi", "ephemeral-storage": f"{size[2]}Gi"}


def _node(name, size):
    room, ready = _resources(size) | {"pods": "1000"}, {"type": "Ready", "status": "True"}
    status = {"capacity": room, "allocatable": room, "conditions": [ready]}
    return {"metadata": {"name": name}, "status": status}


def _pod(name, size, host=""):
    container = {"name": "vm", "image": "vm", "resources": {"requests": _resources(size)}}
    return {"metadata": {"name": name}, "spec": {"nodeName": host, "containers": [container]}}
