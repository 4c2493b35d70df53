"""No password or token is in anything that a process writes."""

import pytest

from tests.support.access import SECRETS, TOKENS, bearer, detail, vm
from tests.support.cells import ProcessCell
from tests.support.servers import RedisServer, accepts, wait_until


@pytest.fixture
def locked(tmp_path):
    with RedisServer(tmp_path / "redis", "--requirepass", "s3cr3t-right") as server:
        server.client.connection_pool.reset()
        server.client.connection_pool.connection_kwargs["password"] = "s3cr3t-right"
        yield server


def test_a_wrong_password_then_the_right_one(locked, tmp_path):
    url = locked.url.replace("//", "//:s3cr3t-next@")
    with ProcessCell(url, tmp_path, tokens=TOKENS, log_level="debug") as cell:
        children, http = [cell.add_conductor(cell.port), cell.add_worker()], cell.http
        wait_until(lambda: accepts(cell.port), 120)
        for child in children:
            wait_until(lambda child=child: "password" in child.log.read_text(), 120)
        seen = [
            detail(http.get("/readyz"), 503),
            detail(http.post("/v1/placements", json=vm(), headers=bearer("service")), 503),
            detail(http.get("/v1/hosts", headers={"Authorization": "Bearer s3cr3t-no"}), 401),
            detail(http.get("/v1/export", headers=bearer("viewer")), 403),
            http.get("/metrics", headers=bearer("viewer")).text,
        ]

        locked.client.config_set("requirepass", "s3cr3t-next")
        for child in children:
            cell.wait_ready(child.url)
        done = http.post("/v1/placements?timeout=50", json=vm(), headers=bearer("service"))
        assert done.json()["reason"] == "hosts_unavailable"
        pages = [f"{child.url}/metrics" for child in children] + ["/openapi.json", "/v1/export"]
        seen += [http.get(p, headers=bearer("operator")).raise_for_status().text for p in pages]
        refused = cell.run("release", "v1", env=cell.env | {"SCHEDULER_TOKEN": SECRETS["viewer"]})
        assert refused.returncode == 1
        assert "The role viewer may not" in refused.stderr
    for text in (*seen, refused.stderr, *(child.log.read_text() for child in children)):
        assert "s3cr3t" not in text


def test_a_bad_url_stops_a_command_without_being_shown(roomy):
    url = f"redis://:s3cr3t/x@127.0.0.1:{roomy.ledger.address.servers[0][1]}"
    done = roomy.run("serve", "--port", roomy.port, "--redis-url", url)
    assert done.returncode == 2
    assert "redis_url: must be redis://" in done.stderr
    assert "s3cr3t" not in done.stdout + done.stderr
