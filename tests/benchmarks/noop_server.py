"""The conductor, with one more route that does nothing: the baseline for accepting requests."""

import sys

from fastapi import Response

from conductor.api.app import create_app, run
from conductor.service.conductor import Conductor
from scheduler_worker.runtime.logs import configure_logs
from scheduler_worker.runtime.settings import load_settings

settings = load_settings()
configure_logs(settings)
app = create_app(Conductor(settings))


@app.post("/v1/noop")
async def noop():
    return Response(b'{"request_id":"req-0"}', 202, media_type="application/json")


app.router.routes.insert(0, app.router.routes.pop())  # matched first, as placements are
run(app, "127.0.0.1", int(sys.argv[-1]), None, None)
