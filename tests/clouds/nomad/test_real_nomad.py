"""The verdicts that the unit tests expect, asked of a real Nomad server.

NOMAD_BIN names the program. The server has no client, so it runs no task and probes no cloud.
"""

import os
import socket
import subprocess
import uuid

import httpx
import msgpack
import pytest

from tests.support.nomad import CASES, our_verdict
from tests.support.servers import free_port, wait_until

NOMAD = os.environ.get("NOMAD_BIN")
pytestmark = pytest.mark.skipif(not NOMAD, reason="set NOMAD_BIN to the path of `nomad`")

SETTINGS = """
data_dir = "{folder}/data"
bind_addr = "127.0.0.1"
disable_update_check = true
ports {{ http = {http}, rpc = {rpc}, serf = {serf} }}
advertise {{ http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }}
consul {{ address = "127.0.0.1:{consul}", auto_advertise = false, server_auto_join = false }}
server {{
  enabled = true
  bootstrap_expect = 1
  min_heartbeat_ttl = "1h"
  client_introduction {{ enforcement = "none" }}
}}
"""


@pytest.fixture(scope="module")
def nomad(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nomad")
    ports = {name: free_port() for name in ("http", "rpc", "serf")}
    with socket.socket() as no_consul, (folder / "log").open("w") as log:
        no_consul.bind(("127.0.0.1", 0))
        settings = SETTINGS.format(folder=folder, consul=no_consul.getsockname()[1], **ports)
        (folder / "nomad.hcl").write_text(settings)
        command = [NOMAD, "agent", "-config=nomad.hcl"]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={})
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{ports['http']}/v1", timeout=60) as api:
                wait_until(
                    lambda: api.get("operator/keyring/keys").raise_for_status().json(),
                    ignoring=httpx.HTTPError,
                )
                yield api, ports["rpc"]
        finally:
            server.kill()
            server.wait()


def register(node, port):
    """As a client would: the HTTP API has no way to add a node."""
    call = ({"ServiceMethod": "Node.Register", "Seq": 1}, {"Region": "global", "Node": node})
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link:
        link.sendall(b"\x01" + b"".join(map(msgpack.packb, call)))
        header = next(msgpack.Unpacker(link.makefile("rb", buffering=0), raw=True))
    assert not header[b"Error"]


@pytest.mark.parametrize("title", CASES)
def test_nomad_gives_the_same_verdict(nomad, title, tmp_path):
    (api, rpc), case, name = nomad, CASES[title], str(uuid.uuid4())
    register(case.node(name) | {"ID": name, "SecretID": str(uuid.uuid4())}, rpc)
    plan = api.post(f"job/{name}/plan", json={"Job": case.job(name)})
    assert plan.is_success, plan.text
    refusals = plan.json()["FailedTGAllocs"]
    assert (not refusals) is case.fits, refusals
    assert our_verdict(case.job(name), api.get(f"node/{name}").json(), tmp_path) is case.fits
