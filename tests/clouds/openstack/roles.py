"""The processes of the test cloud: `python -m tests.clouds.openstack.roles FOLDER ROLE ...`.

Each is the real program, less Keystone: the token `USER:PROJECT` is believed.
"""

import importlib
import json
import os
import socketserver
import sys
import threading
import uuid
from pathlib import Path
from wsgiref import simple_server


def serve(port, application):
    class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
        daemon_threads = True
        request_queue_size = 256

    simple_server.make_server("127.0.0.1", int(port), application, Server).serve_forever()


def queue_sqlite_transactions():
    """Take SQLite's lock at BEGIN: a reader that later writes would fail instead of waiting."""
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute", retval=True)
    def immediate(_connection, _cursor, statement, parameters, *_):
        return "BEGIN IMMEDIATE" if statement == "BEGIN" else statement, parameters


def setup(*hosts):
    from nova.cmd import manage  # first: it chooses the concurrency backend

    from nova import config, context, objects  # isort: skip

    config.parse_args(["nova-manage"], default_config_files=["nova.conf"])
    objects.register_all()
    cells = manage.CellV2Commands()
    manage.ApiDbCommands().sync()
    cells.map_cell0(config.CONF.database.connection.replace("cell1.sqlite", "cell0.sqlite"))
    cells.create_cell(name="cell1")
    manage.DbCommands().sync()
    admin = context.get_admin_context()
    [cell] = [each for each in objects.CellMappingList.get_all(admin) if not each.is_cell0()]
    for host in hosts:  # what discover_hosts would do later, at the price of another process
        objects.HostMapping(admin, host=host, cell_mapping=cell).create()


def placement(port):
    """One request at a time. When two claims clash, Placement opens a second transaction inside
    the first, and on SQLite would wait for its own lock."""
    application, turn = importlib.import_module("placement.wsgi.api").application, threading.Lock()

    def in_turn(environ, start_response):
        with turn:
            return application(environ, start_response)

    serve(port, in_turn)


def api(port):
    stock = Path(sys.prefix, "etc/nova/api-paste.ini").read_text()
    Path("api-paste.ini").write_text(stock.replace(" authtoken ", " "))
    queue_sqlite_transactions()
    application = importlib.import_module("nova.wsgi.osapi_compute").application

    def believe_token(environ, start_response):
        user, _, project = environ.setdefault("HTTP_X_AUTH_TOKEN", "admin:demo").partition(":")
        environ["HTTP_X_USER_ID"] = user
        environ["HTTP_X_PROJECT_ID"] = project.partition(":")[0] or user
        environ["HTTP_X_ROLES"] = "admin,member,reader" if user == "admin" else "member,reader"
        return application(environ, start_response)

    serve(port, believe_token)


def conductor():
    sys.argv = ["nova-conductor", "--config-file", "nova.conf"]
    command = importlib.import_module("nova.cmd.conductor")
    queue_sqlite_transactions()
    command.main()


def warm_scheduler():
    """Nova's own, spared the query per host that it makes until the hosts have reported."""
    sys.argv = ["nova-scheduler", "--config-file", "nova.conf"]
    command = importlib.import_module("nova.cmd.scheduler")
    from nova.scheduler.host_manager import HostManager

    HostManager._init_instance_info = HostManager._get_instance_info = lambda *_: {}
    command.main()


def compute(host):
    sys.argv = ["nova-compute", "--config-file", f"{host}/nova.conf"]
    command = importlib.import_module("nova.cmd.compute")
    from nova.virt import fake

    from tests.clouds.openstack.hypervisor import Driver

    fake.Driver = Driver  # Nova loads drivers only from under nova.virt
    command.main()


def stub(port):
    """Glance, in which every image exists, and Neutron, in which every list is empty."""
    stamp = "2020-01-01T00:00:00Z"
    image = {"name": "stub", "status": "active", "visibility": "public", "owner": "admin"}
    image |= {"disk_format": "raw", "container_format": "bare", "size": 1024, "tags": []}
    image |= {"min_ram": 0, "min_disk": 0, "created_at": stamp, "updated_at": stamp}
    image |= {"os_distro": "debian"}

    def answer(method, path):
        match method, path:
            case "GET", ["v2", "schemas", name]:
                fields = {field: {} for field in [*image, "id"] if field != "os_distro"}
                return "200 OK", {"name": name, "properties": fields, "additionalProperties": {}}
            case "POST", ["v2", "images"]:
                return "201 Created", {**image, "id": str(uuid.uuid4())}
            case "GET" | "PATCH", ["v2", "images", image_id]:
                return "200 OK", {**image, "id": image_id}
            case "DELETE", ["v2", "images", _]:
                return "204 No Content", None
            case "GET", ["v2.0", collection]:
                return "200 OK", {collection.replace("-", "_"): []}
        return "404 Not Found", {}

    def application(environ, start_response):
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        status, body = answer(environ["REQUEST_METHOD"], environ["PATH_INFO"].strip("/").split("/"))
        start_response(status, [("Content-Type", "application/json")])
        return [] if body is None else [json.dumps(body).encode()]

    serve(port, application)


if __name__ == "__main__":
    folder, role, *arguments = sys.argv[1:]
    del sys.argv[1:]  # Nova reads the command line while it is imported
    os.chdir(folder)
    globals()[role](*arguments)
